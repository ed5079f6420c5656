"""The AG-UI endpoint. Only `route` and `follower` do I/O."""
