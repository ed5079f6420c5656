"""The commands that show sessions and the pool."""
