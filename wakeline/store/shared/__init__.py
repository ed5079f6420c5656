"""Data of the whole namespace: agents, the public streams, views and rate limits."""
