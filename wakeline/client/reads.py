"""The client's calls that only read."""

from typing import TYPE_CHECKING, Any

from wakeline.client import listings
from wakeline.client.connection import Connection
from wakeline.client.run import Run
from wakeline.client.variants import number_of
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import quoted
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import Message
from wakeline.projections.approvals import Approval, list_approvals
from wakeline.projections.branches import Branch
from wakeline.projections.custom_views import CustomView, Projection
from wakeline.projections.delayed import DelayedPrompt, delayed_of, list_delayed
from wakeline.projections.projector import list_branches
from wakeline.projections.runs import RunInfo
from wakeline.projections.sessions import Session
from wakeline.projections.transcript import transcript_of
from wakeline.store.archive import files
from wakeline.store.sessions import delays, log

if TYPE_CHECKING:
    from wakeline.workers.agents.agent import Agent

MAX_PAGE = 10_000


class ReadCalls:
    _connection: Connection

    async def run(self, session: str, id: str) -> Run:
        """Find a run by its session and its `id`, from any process. Raises `NotFound` if there is none."""
        store, keys = await self._connection.locate(session)
        checks.check_name("id", id)
        if not (await log.run_marks(store, keys, id) or await delays.why_dropped(store, keys, id)):
            raise log.unknown_run(session, id)
        return Run(store, session, id)

    async def events(self, session: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        """The session's log: up to `limit` events, from the one after the seq `after`."""
        check_count("after", after, 0, 2**53)
        check_count("limit", 1 if limit is None else limit, 1, 2**53)
        store, keys, head = await self._connection.existing(session)
        return await log.events(store, keys, head.position, after, limit)

    async def file(self, session: str, name: str) -> bytes:
        """The bytes of an archived file, such as a whole long result. An event's `kept` has its `name`."""
        store, keys, _ = await self._connection.existing(session)
        return await files.read(store, keys, name)

    async def transcript(self, session: str) -> list[Message]:
        """The session's messages, the oldest first."""
        return transcript_of(await self.events(session))

    async def branches(
        self, session: str, *, after: str | None = None, limit: int | None = None
    ) -> list[Branch]:
        """Up to `limit` of the session's branches, the oldest first, from the one after the id `after`."""
        check_count("limit", 1 if limit is None else limit, 1, 2**53)
        number = 0 if after is None else number_of(after)
        if number is None:
            raise SetupError(f"`after` is {quoted(after)}. Give the id of a branch, like b12.")
        store, keys, _ = await self._connection.existing(session)
        return await list_branches(store, keys, number, limit)

    async def view(self, projection: Projection, session: str) -> Any:
        """The session's row in the view that `projection` keeps. It includes the newest events."""
        store, keys, _ = await self._connection.existing(session)
        return await CustomView(projection).row(store, keys)

    async def sessions(
        self,
        *,
        prefix: str = "",
        limit: int = 100,
        after: str | Session | None = None,
        order: listings.SessionOrder = "id",
    ) -> list[Session]:
        """A page of sessions.

        Args:
            prefix: Only those whose ids start with this.
            limit: The size of the page, up to 10,000.
            after: The last row of the page before, or its id. By activity, an id works only if that session
                has not moved since. Its `updated`, a space and its id always work.
            order: `id`, or `activity` for the latest event first. That lists a session for at least
                `WAKELINE_RUNS_SECONDS` after its last event.
        """
        self._check_page(prefix, limit, None)
        return await listings.page_of_sessions(self._connection, prefix or "", limit, after, order)

    async def runs(
        self,
        *,
        agent: "str | Agent | None" = None,
        version: str | None = None,
        tenant: str | None = None,
        status: str | None = None,
        failure: str | None = None,
        tool: str | None = None,
        outcome: str | None = None,
        since: listings.PastTime | None = None,
        until: listings.PastTime | None = None,
        session: str | None = None,
        prefix: str = "",
        limit: int = 100,
        after: str | RunInfo | None = None,
    ) -> list[RunInfo]:
        """A page of the runs that have started and meet all the filters, the newest first.

        It is up to date even with no worker up. A run never changes its place, so new runs do not shift the
        pages. One that starts while a page is read may be missing, so let the periods overlap if you poll.

        `agent`, `tenant`, `status`, `failure` and an `outcome` other than `ok` have an index. `session` and
        `prefix` take time in proportion to their own runs. The other filters are checked row by row.

        Args:
            agent: The agent that the run started on. A handoff does not change it.
            version: The version that it started on.
            tenant: Whose run it is.
            status: `running`, `waiting`, `succeeded`, `failed` or `cancelled`.
            failure: The kind of failure, such as `provider` or `budget`.
            tool: A tool of which it has a finished call. A workflow's steps count, and so do a branch's calls
                once it is committed.
            outcome: How a call of `tool`, or of any tool, ended: `ok`, `error`, `unknown` or `blocked`. A
                denied call is `blocked`. An `unknown` call whose result comes late counts under that result.
            since: The earliest start: how long ago (`"90s"`, `"2h"`, `"7d"`, seconds or a `timedelta`), a
                date, which means its midnight, or a time. With no zone, it is local.
            until: The run started before this, given like `since`.
            session: The run's session.
            prefix: The start of its session's id.
            limit: The size of the page, up to 10,000.
            after: The last row of the page before, or its `cursor`, or its `run`. Only the first two work
                once its session is deleted.
        """
        check_count("limit", limit, 1, MAX_PAGE)
        given: dict[str, Any] = {"agent": agent, "version": version, "tenant": tenant, "status": status}
        given |= {"failure": failure, "tool": tool, "outcome": outcome, "since": since, "until": until}
        given |= {"session": session, "prefix": prefix}
        return await listings.page_of_runs(self._connection, given, limit, after)

    async def approvals(
        self, session: str | None = None, *, prefix: str = "", limit: int = 100, after: str | None = None
    ) -> list[Approval]:
        """The calls that wait for a person. A delegate's are listed under the root session.

        With no `session`, it lists those of a page of sessions: `prefix`, `limit` and `after` count sessions,
        as in `sessions`. A cancelled run's calls stay listed until a worker has seen the cancel.
        """
        self._check_page(prefix, limit, after, session)
        if session is None:
            return await list_approvals(
                await self._connection.store(), prefix=prefix or "", after=after, limit=limit
            )
        return await (await self._connection.session(session)).approvals()

    async def delayed(
        self, session: str | None = None, *, prefix: str = "", limit: int = 100, after: str | None = None
    ) -> list[DelayedPrompt]:
        """The prompts whose `at` has not come.

        With no `session`, it lists those of a page of sessions: `prefix`, `limit` and `after` count sessions,
        as in `sessions`.
        """
        self._check_page(prefix, limit, after, session)
        if session is None:
            return await list_delayed(
                await self._connection.store(), prefix=prefix or "", after=after, limit=limit
            )
        return await delayed_of((await self._connection.locate(session))[0], session)

    def _check_page(self, prefix: str, limit: int, after: str | None, session: str | None = None) -> None:
        if session is not None and (prefix or after):
            raise SetupError("`prefix` and `after` choose among sessions. Leave them out, or `session`.")
        check_count("limit", limit, 1, MAX_PAGE)
        for name, text in (("prefix", prefix), ("after", after)):
            if text:
                checks.check_name(name, text, self._connection.limits.max_session_id_bytes)


def check_count(name: str, value: Any, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise SetupError(f"`{name}` is {value!r}. Give a whole number from {least} to {most:,}.")
