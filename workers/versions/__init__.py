"""Binds published agent definitions to this worker's code."""
