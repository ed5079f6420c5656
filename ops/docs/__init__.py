"""Writes the generated pages of docs/reference from the source. `make docs` runs it."""
