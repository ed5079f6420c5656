"""Schedules: what a user declares, and the pure rules for its ticks."""
