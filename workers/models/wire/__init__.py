"""Conversions that the providers' protocols share: messages, schemas and errors."""
