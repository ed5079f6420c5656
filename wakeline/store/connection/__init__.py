"""Connections to Redis: one server, Sentinels or a Cluster. Every command goes through `link`."""
