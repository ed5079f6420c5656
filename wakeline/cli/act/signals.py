"""The `signal` command."""

import asyncio
from typing import Annotated, Any

import msgspec
from cyclopts import CycloptsError, Parameter

from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.prompt_options import text_from
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.following.stalls import sleeping_run, warn_if_no_worker
from wakeline.cli.output import terminal
from wakeline.cli.output.parked import command_line


def signal(
    session: Session,
    name: Annotated[
        str, Parameter(allow_leading_hyphen=True, help="The name that the tool or workflow waits for.")
    ],
    data: Annotated[
        str | None,
        Parameter(
            allow_leading_hyphen=True, help="The call's result as JSON, or - to read stdin. Default: null."
        ),
    ] = None,
    /,
    *,
    key: Annotated[
        str | None,
        Parameter(
            allow_leading_hyphen=True,
            help="An idempotency key. A resend with the same key changes nothing, and exits with 0.",
        ),
    ] = None,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> None:
    """DATA is JSON, so text needs double quotes, like `'"paid"'`. A signal that comes early is kept until a
    call waits for it.

    `--json` prints `session`, `name` and `status`, which is `stored` or `repeated`.
    """
    if data and data.startswith("--"):  # DATA may be a negative number, so the parser lets dashes through.
        raise CycloptsError(msg=f"Unknown option: {data}.")
    value = None if data is None else _value_from(text_from(data, "data"))

    async def post() -> None:
        async with target.session(session) as handle, target.client() as client:
            parked = await sleeping_run(handle)
            is_new = await client.signal(session, name, value, key=key)
            if json:
                status = "stored" if is_new else "repeated"
                terminal.print_json({"session": session, "name": name, "status": status})
            elif not is_new:
                terminal.print_line(f"Session {session!r} has had the key {key!r} before. Nothing changed.")
            elif parked and any(each.name == name for each in parked.waiting_for):
                terminal.print_line(f"Signal {name!r} is stored, and a call waits for it.")
                await warn_if_no_worker(handle, "The signal is stored")
                watch = command_line("events", [session], f" --follow{target.flags}")
                terminal.stderr().print(f"To watch the run: {watch}", style="dim")
            else:
                terminal.print_line(f"Signal {name!r} is kept until a call waits for it, for up to 7 days.")

    asyncio.run(post())


def _value_from(text: str) -> Any:
    # If what is not JSON went as text, a slip in an object would use up the wait.
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        examples = """'{"cents": 500}', or text in double quotes, like '"paid"'"""
        raise CycloptsError(msg=f"DATA cannot be read ({error}). Give JSON, like {examples}.") from None
