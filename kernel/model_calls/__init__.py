"""The rules of a model call: making it, retrying it, repairing it and making room for it."""
