"""The rules of a run: its start and end, tool calls, waits, delegation and budget."""
