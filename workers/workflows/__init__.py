"""Workflows: what a user declares, and the replay of its function from the log."""
