"""Moves idle sessions from Redis to the archive."""
