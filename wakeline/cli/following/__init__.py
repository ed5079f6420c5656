"""Follows a run in the terminal, and asks for its decisions."""
