"""The commands for operators: checks, rebuilds and backups."""
