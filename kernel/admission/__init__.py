"""Whether a prompt is valid, and whether its agent's backend can run it."""
