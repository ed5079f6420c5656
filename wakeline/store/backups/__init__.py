"""Reads sessions out of Redis for an export, and writes them back for an import."""
