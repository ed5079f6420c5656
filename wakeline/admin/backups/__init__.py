"""Sessions to a file of JSON Lines, and back. docs/backups.md has the format, which is kept for good."""
