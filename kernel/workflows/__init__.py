"""A workflow's run: its function chooses the next calls, where an agent's model would."""
