"""The `wakeline` command. A command is a function, plain or async, that returns its exit code or None."""

import os
import sys
from collections.abc import Sequence

from wakeline.cli.output.exit_codes import BAD_USAGE, FAILED, INTERRUPTED, PIPE_CLOSED


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit code."""
    try:
        code = _run(sys.argv[1:] if arguments is None else list(arguments))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    return code


def _run(arguments: list[str]) -> int:
    from cyclopts import CycloptsError

    from wakeline.cli import commands
    from wakeline.cli.output import terminal

    try:
        return commands.run(arguments) or 0
    except CycloptsError as error:
        terminal.complain(f"{error} See `{commands.help_line(arguments)}`.")
        return BAD_USAGE
    except Exception as error:
        from wakeline.kernel.types.errors import WakelineError

        if not isinstance(error, WakelineError):
            raise
        terminal.complain(str(error))
        return FAILED
