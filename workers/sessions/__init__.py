"""Claims sessions, and advances each one while its lease is held."""
