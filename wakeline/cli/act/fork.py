"""The `fork` command."""

from typing import Annotated

from cyclopts import Parameter, validators

from wakeline.cli.arguments.options import Durability, Json, Namespace, Session, Url
from wakeline.cli.arguments.target import Target, session_keys
from wakeline.cli.output import terminal
from wakeline.client.client import Client
from wakeline.store.inspection import reads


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
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> None:
    target = Target.to_act_on(url, namespace)
    async with target.look() as store:
        head = await reads.existing_head(store, session_keys(store, session))
    seq = at or head.position.seq
    async with Client(target.url, namespace=target.namespace, durability=durability) as client:
        new = await client.fork(session, at=seq or None, to=to)
    if json:
        terminal.print_json({"session": new, "status": "idle", "source": session, "source_seq": seq})
    else:
        terminal.write(terminal.stdout(), new + "\n")
