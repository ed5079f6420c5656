"""Export of sessions to JSON Lines, and import. docs/backups.md has the format, which is stable."""
