"""The exit codes of the commands."""

FAILED = 1
BAD_USAGE = 2
CANCELLED = 3
WAITING = 4
# As `timeout` exits.
TIMED_OUT = 124
# What a shell reports for a process that SIGINT or SIGPIPE ended.
INTERRUPTED = 130
PIPE_CLOSED = 141
