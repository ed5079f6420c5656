"""Export of sessions to JSON Lines, and import. docs/operations/backups.md has the stable format."""
