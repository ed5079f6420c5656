"""The commands that change a session."""
