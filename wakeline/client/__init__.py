"""The client: sends prompts and decisions, and reads sessions."""
