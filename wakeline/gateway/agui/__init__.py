"""The AG-UI endpoint. Only `route` and `frames` do I/O."""
