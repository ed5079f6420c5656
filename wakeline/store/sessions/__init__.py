"""A session's own data: its log, inbox, outgoing messages and live tokens."""
