"""Builds a model's request from the agent's definition and the state."""
