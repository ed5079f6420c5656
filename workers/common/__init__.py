"""Modules that every layer of a worker uses: settings, logging, credentials and `ToolContext`."""
