"""The `delete` command."""

from wakeline.cli.arguments.options import Durability, Json, Namespace, Session, Url
from wakeline.cli.arguments.target import Target, checked_session
from wakeline.cli.output import terminal
from wakeline.kernel.types.errors import NotFound
from wakeline.store.store import partition_count
from wakeline.workers.background import deleting
from wakeline.workers.common import settings


async def delete(
    session: Session,
    /,
    *,
    json: Json = False,
    url: Url = None,
    namespace: Namespace = None,
    durability: Durability = None,
) -> None:
    target, session = Target.to_act_on(url, namespace), checked_session(session)
    async with target.look() as store:
        # Acting on it would create it.
        if await partition_count(store.link, target.namespace) is None:
            raise NotFound(f"There is no session {session!r}: the namespace {target.namespace!r} is empty.")
    async with target.act(durability) as store:
        await deleting.delete(store, session, settings.limits_from(None))
    if json:
        terminal.print_json({"session": session, "status": "deleted"})
    else:
        terminal.write(terminal.stdout(), f"Deleted session {terminal.one_line(session)}.\n")
