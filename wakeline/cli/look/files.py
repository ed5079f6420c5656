"""The `file` command."""

import sys
from typing import Annotated

from cyclopts import Parameter

from wakeline.cli.arguments.options import Session
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import terminal
from wakeline.client.client import client_on
from wakeline.kernel.types.errors import SetupError


async def file(
    session: Session,
    name: Annotated[str, Parameter(help="The file's name, as `wakeline events` shows it.")],
    /,
    *,
    target: Target = READ_DEFAULTS,
) -> None:
    """With an archive, a tool's result that is too long for the log is kept whole, as a file. Its line in
    `send`, `chat` and `events` ends with the file's name.

    The file goes to stdout. A pipe gets the exact bytes. A terminal gets only UTF-8 text, with its control
    characters spelled out.
    """
    async with target.read() as connection:
        data = await client_on(connection).file(session, name)
    if not terminal.is_terminal(console := terminal.stdout()):
        sys.stdout.buffer.write(data)
        return
    try:
        terminal.write(console, data.decode().removesuffix("\n") + "\n")
    except UnicodeDecodeError:
        raise SetupError("The file is not text. Add `> FILE` to the command to save it.") from None
