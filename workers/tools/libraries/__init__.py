"""Adapters for the tool objects of other agent libraries."""
