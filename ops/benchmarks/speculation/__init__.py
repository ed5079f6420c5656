"""Routed turns, with and without speculation."""
