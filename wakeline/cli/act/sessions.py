"""The commands that copy or remove a whole session: `fork` and `delete`."""

from typing import Annotated

from cyclopts import Parameter, validators

from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget, checked_session
from wakeline.cli.output import terminal
from wakeline.client.client import client_on
from wakeline.kernel.types.errors import NotFound


async def fork(
    session: Session,
    /,
    *,
    at: Annotated[
        int | None,
        Parameter(validator=validators.Number(gte=1), help="The seq to copy up to. Default: the last."),
    ] = None,
    to: Annotated[
        str | None, Parameter(allow_leading_hyphen=True, help="The new session's id. Default: a random one.")
    ] = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> None:
    """It prints the new session's id. `--json` prints `session`, `status`, `source` and `source_seq`."""
    async with target.session(session) as handle, target.client() as client:
        seq = at or (await handle.end()).seq
        new = await client.fork(session, at=seq or None, to=to)
    if json:
        terminal.print_json({"session": new, "status": "idle", "source": session, "source_seq": seq})
    else:
        terminal.write(terminal.stdout(), new + "\n")


async def delete(session: Session, /, *, json: Json = False, target: WriteTarget = WRITE_DEFAULTS) -> None:
    """`--json` prints `session` and `status`."""
    session = checked_session(session)
    async with target.read() as connection:
        # Connecting to write would create it.
        if not await connection.has_namespace():
            raise NotFound(
                f"There is no session {session!r}: the namespace {connection.namespace!r} is empty."
            )
    async with target.write() as connection:
        await client_on(connection).delete(session)
    if json:
        terminal.print_json({"session": session, "status": "deleted"})
    else:
        terminal.write(terminal.stdout(), f"Deleted session {terminal.one_line(session)}.\n")
