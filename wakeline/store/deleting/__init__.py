"""Deletes sessions in Redis: their tombstones, and their entries in the public streams."""
