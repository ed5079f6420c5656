"""The async client. It needs only Redis: no agent code and no local worker."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from wakeline.client import call_decisions, forks, listings
from wakeline.client.connection import Connection
from wakeline.client.rewinds import RewindCalls
from wakeline.client.run import Run
from wakeline.client.schedules import ScheduleCalls
from wakeline.client.supplied_history import events_from
from wakeline.client.variants import choose, number_of
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import invalid, quoted
from wakeline.kernel.admission.run_options import budget_of, decision_of, options_of
from wakeline.kernel.log.commands import Decision, NamedSignal, OnBusy, Prompt
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject, Message
from wakeline.kernel.types.plans import RunOptions
from wakeline.kernel.types.times import duration_ms, time_of
from wakeline.projections.approvals import Approval, list_approvals
from wakeline.projections.branches import Branch
from wakeline.projections.custom_views import CustomView, Projection
from wakeline.projections.delayed import DelayedPrompt, delayed_of, list_delayed
from wakeline.projections.projector import list_branches
from wakeline.projections.runs import RunInfo
from wakeline.projections.sessions import Session
from wakeline.projections.transcript import transcript_of
from wakeline.store.archive import files
from wakeline.store.sessions import creating, delays, inbox, log, named_signals
from wakeline.store.sessions.outbox import Address
from wakeline.store.store import CredentialProvider, Store
from wakeline.workers.background import deleting
from wakeline.workers.background.entries import new_run_id
from wakeline.workers.common import settings
from wakeline.workers.tools.client_tools import check_schemas

if TYPE_CHECKING:
    from wakeline.workers.agents.agent import Agent

Deadline: TypeAlias = datetime | timedelta | float | str
PromptText: TypeAlias = str | Content | Sequence[str | Content | JsonObject]

MAX_PAGE = 10_000


class Client(RewindCalls, ScheduleCalls):
    """Use it in `async with`, on one event loop.

    Args:
        url: The default is `WAKELINE_URL`, or else this folder's private server.
        namespace: The default is `WAKELINE_NAMESPACE`, or else `wakeline`.
        patience: Seconds for which a call is resent while Redis is away, before `Unavailable`. Default 10.
        durability: With `replicated`, sends and results wait for the replicas. The default is `master`.
        limits: Bounds on what is sent.
        credential_provider: One of redis-py's, for a login that expires. The default is the one that
            `WAKELINE_CREDENTIAL_PROVIDER` names.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        namespace: str | None = None,
        patience: float | None = None,
        durability: settings.Durability | None = None,
        limits: Limits | None = None,
        credential_provider: CredentialProvider | None = None,
    ) -> None:
        self._connection = Connection(
            url, namespace, patience, durability, limits, credential_provider=credential_provider
        )

    async def __aenter__(self) -> Self:
        await self._store()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._connection.__aexit__()

    async def send(
        self,
        agent: "str | Agent",
        text: PromptText,
        *,
        session: str | None = None,
        key: str | None = None,
        context: JsonObject | None = None,
        on_busy: OnBusy = "queue",
        deadline: Deadline | None = None,
        tenant: str | None = None,
        priority: int | None = None,
        budget: Budget | JsonObject | None = None,
        overrides: JsonObject | None = None,
        version: str | None = None,
        resolver: str | None = None,
        decisions: Mapping[str, str | JsonObject] | None = None,
        client_tools: Sequence[JsonObject] = (),
        at: Deadline | None = None,
        reply_to: str | None = None,
    ) -> Run:
        """Queue a prompt. Once this returns, the prompt is stored and will get an outcome.

        Args:
            text: A string, or a list of strings, `Text`, `Image` and `File` blocks.
            session: The conversation. Without one, it is derived from `key`, or else new.
            key: Makes a resend harmless: the same key in the same session returns the first run.
            context: JSON for tools and hooks. It is logged, and hidden from the model.
            on_busy: `queue`, `steer`, `interrupt` or `reject`.
            deadline: When the run fails if it has not ended: a time with its zone, or seconds from now.
            tenant: Whose prompt it is. Tenants share the workers' slots equally.
            priority: Among the tenant's waiting sessions, a higher one goes first. The default is 0.
            budget: The most that the run may spend, in the place of the agent's.
            overrides: For this run: `model`, `temperature`, `max_output_tokens` or `reasoning_effort`.
            version: The agent's version to run on. The default is the newest.
            resolver: The name of one of the worker's resolvers.
            decisions: For calls that wait in the session, by id: `"approve"`, `"deny"`, or a dict with
                `decision` and the arguments of `approve`, `deny` or `answer`.
            client_tools: Tools that the sender runs, as dicts with `name`, `description` and `parameters`.
            at: When it joins the session's queue, given like `deadline`, whose seconds count from then.
            reply_to: Its results also go to the stream `results:NAME`, and to a `Webhook` of that name.

        Raises:
            Refused: Nothing was stored. Its `kind` is `invalid_prompt`, `limit`, `busy`, `key_conflict`, or
                with `decisions`, `capability_mismatch`.
        """
        options = self._run_options(version, resolver, overrides, client_tools, decisions, budget)
        options |= {"on_busy": on_busy, "at": at, "reply_to": reply_to}
        blocks = checks.blocks_of(text, self._limits)
        return await self._submit(agent, blocks, session, key, context, deadline, tenant, priority, **options)

    async def resume(
        self,
        session: str,
        *,
        agent: "str | Agent | None" = None,
        key: str | None = None,
        context: JsonObject | None = None,
        deadline: Deadline | None = None,
        tenant: str | None = None,
        priority: int | None = None,
        budget: Budget | JsonObject | None = None,
        overrides: JsonObject | None = None,
        version: str | None = None,
        resolver: str | None = None,
        decisions: Mapping[str, str | JsonObject] | None = None,
        client_tools: Sequence[JsonObject] = (),
        at: Deadline | None = None,
        reply_to: str | None = None,
    ) -> Run:
        """Go on from the last message. By default `agent`, `context` and `budget` are the last run's."""
        _, _, head = await self._connection.existing(session)
        if not head.position.seq and not head.due:
            raise invalid(f"Session {session!r} has no message to go on from. Send a prompt.")
        agent = agent or head.agent or head.due
        if agent is None:
            raise invalid(f"Session {session!r} has had no run yet. Say which agent is to resume it.")
        options = self._run_options(version, resolver, overrides, client_tools, decisions, budget)
        options |= {"at": at, "reply_to": reply_to}
        return await self._submit(agent, (), session, key, context, deadline, tenant, priority, **options)

    async def create(
        self,
        session: str,
        *,
        history: Iterable[Message | JsonObject] = (),
        open_calls: Literal["error", "run"] = "error",
    ) -> None:
        """Start a session from a history of `Message` objects or Chat Completions messages.

        System messages are dropped, and unanswered calls get an error result. With `open_calls="run"`,
        those of the last reply are left for the session's first run.
        """
        if open_calls not in ("error", "run"):
            raise invalid(f'`open_calls` is {quoted(open_calls)}. Use "error" or "run".')
        await self._create(session, events_from(history, self._limits, leave_last_open=open_calls == "run"))

    async def try_variants(
        self,
        agent: "str | Agent",
        text: PromptText,
        *,
        variants: Sequence[JsonObject],
        session: str | None = None,
        key: str | None = None,
        context: JsonObject | None = None,
        deadline: Deadline | None = None,
        tenant: str | None = None,
        priority: int | None = None,
        budget: Budget | JsonObject | None = None,
        reply_to: str | None = None,
    ) -> Run:
        """Queue a prompt that is answered once for each variant. The run is then `waiting` for a choice.

        Args:
            variants: Each is a dict that may hold `model`, `instructions` and `temperature`.
        """
        blocks, tried = checks.blocks_of(text, self._limits), checks.variants_of(variants, self._limits)
        options: dict[str, Any] = {
            "variants": tried,
            "wishes": RunOptions(budget=budget_of(budget)),
            "reply_to": reply_to,
        }
        return await self._submit(agent, blocks, session, key, context, deadline, tenant, priority, **options)

    async def commit_branch(self, session: str, branch: str, *, timeout: float | None = 30) -> Run:
        """Make a variant the answer, and discard the others. Returns the run, which goes on from it.

        Raises:
            NotFound: There is no such branch.
            Refused: Nothing was changed. Its `kind` is `stale_branch` or `settled_branch`.
            ResultTimeout: No worker has acted yet. The choice is stored.
        """
        store, keys, _ = await self._connection.existing(session)
        return Run(store, session, (await choose(store, keys, branch, timeout, commits=True)).run)

    async def discard_branch(self, session: str, branch: str, *, timeout: float | None = 30) -> None:
        """Give a variant up. With the last, its run is cancelled. It raises as `commit_branch` does."""
        store, keys, _ = await self._connection.existing(session)
        await choose(store, keys, branch, timeout, commits=False)

    async def fork(self, session: str, *, at: int | None = None, to: str | None = None) -> str:
        """Start a session `to` from the conversation at seq `at`, by default the last. Returns its id.

        Its tools run afresh, so it can pay a second time. `rewind` and `retry` do not.
        """
        _check_count("at", 1 if at is None else at, 1, 2**53)
        store, source, head = await self._connection.existing(session)
        _, keys = await self._connection.locate(new_session_id() if to is None else to)
        events, agent = await forks.start_of(store, source, head, at)
        await self._create(keys.session, events, agent, await forks.long_results(store, source, events))
        return keys.session

    async def cancel(self, session: str, *, run: "str | Run | None" = None) -> Run | None:
        """Ask for the session's current run to end, and return it, if any. Queued and delayed prompts stay.

        `run` names any one run instead, open, queued or delayed. If it has run to its end, this gives None.
        """
        store, _, _ = await self._connection.existing(session)
        named = "" if run is None else checks.check_name("run", getattr(run, "id", run))
        found, _ = await inbox.cancel(store, session, run=named)
        return None if found is None else Run(store, session, found)

    async def signal(self, session: str, name: str, data: Any = None, *, key: str | None = None) -> bool:
        """End a call's `ctx.wait_for(name)`, with the JSON `data` as its result. An early one is kept.

        Returns False if the session has had this `key` before, in which case nothing more is stored.

        Raises:
            NotFound: There is no such session.
            Refused: Nothing was stored. Its `kind` is `invalid_prompt`, `limit` or `key_conflict`.
        """
        store, _ = await self._connection.locate(session)
        await store.freshen_clock()
        id, now_ms = f"sig_{secrets.token_hex(8)}", store.clock.now_ms()
        return await self._signal(session, checks.admit_signal(id, name, data, key, now_ms, self._limits))

    async def delete(self, session: str) -> None:
        """Remove the session, its children and their files, for good. Open prompts end as `cancelled`."""
        store, _ = await self._connection.locate(session)
        await deleting.delete(store, session, self._limits)

    async def approve(
        self, session: str, call: str, *, by: str | None = None, arguments: JsonObject | None = None
    ) -> bool:
        """Let a call that waits run, with other `arguments` if given. False if it was decided before.

        Raises:
            NotFound: No such call has waited in the session.
            Refused: The arguments do not fit the tool, or the call waits for an answer.
        """
        return await self._decide(
            session, decision_of(call, "approve", self._limits, by=by, arguments=arguments)
        )

    async def deny(
        self, session: str, call: str, *, reason: str | None = None, by: str | None = None
    ) -> bool:
        """Keep a call that waits from running. The model reads the reason. False if it was decided before."""
        return await self._decide(session, decision_of(call, "deny", self._limits, by=by, reason=reason))

    async def answer(self, session: str, call: str, result: Any, *, by: str | None = None) -> bool:
        """Give a call that waits its result, as a tool would return it. False if it was decided before."""
        return await self._decide(session, call_decisions.answer_of(call, result, self._limits, by))

    async def run(self, session: str, id: str) -> Run:
        """A run that was started earlier, by anyone."""
        store, keys = await self._connection.locate(session)
        checks.check_name("id", id)
        if not (await log.run_marks(store, keys, id) or await delays.why_dropped(store, keys, id)):
            raise log.unknown_run(session, id)
        return Run(store, session, id)

    async def events(self, session: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        """The log, from the event after seq `after`."""
        _check_count("after", after, 0, 2**53)
        _check_count("limit", 1 if limit is None else limit, 1, 2**53)
        store, keys, head = await self._connection.existing(session)
        return await log.events(store, keys, head.position, after, limit)

    async def file(self, session: str, name: str) -> bytes:
        """The whole of a long result, or another file that an event's `kept` names."""
        store, keys, _ = await self._connection.existing(session)
        return await files.read(store, keys, name)

    async def transcript(self, session: str) -> list[Message]:
        return transcript_of(await self.events(session))

    async def branches(
        self, session: str, *, after: str | None = None, limit: int | None = None
    ) -> list[Branch]:
        """The session's branches, oldest first, from the one after the id `after`."""
        _check_count("limit", 1 if limit is None else limit, 1, 2**53)
        number = 0 if after is None else number_of(after)
        if number is None:
            raise SetupError(f"`after` is {quoted(after)}. Give the id of a branch, like b12.")
        store, keys, _ = await self._connection.existing(session)
        return await list_branches(store, keys, number, limit)

    async def view(self, projection: Projection, session: str) -> Any:
        """The session's row in a view of your own, with what the stored row has not seen yet folded in."""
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
        """A page of sessions, by `id` or by latest `activity`. `after` is the last row before, or its id."""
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
        """A page of the runs that meet all the filters, the newest first.

        Args:
            status: `running`, `waiting`, `succeeded`, `failed` or `cancelled`.
            failure: The kind of failure.
            outcome: That of a call of `tool`, or of any tool: `ok`, `error`, `unknown` or `blocked`.
            since: The earliest start: a time, a date, or how long ago. `until` is the bound after the last.
            prefix: The start of the sessions' ids.
            after: The last row of the page before, or its `cursor`, or its `run`.
        """
        _check_count("limit", limit, 1, MAX_PAGE)
        given: dict[str, Any] = {"agent": agent, "version": version, "tenant": tenant, "status": status}
        given |= {"failure": failure, "tool": tool, "outcome": outcome, "since": since, "until": until}
        given |= {"session": session, "prefix": prefix}
        return await listings.page_of_runs(self._connection, given, limit, after)

    async def approvals(
        self, session: str | None = None, *, prefix: str = "", limit: int = 100, after: str | None = None
    ) -> list[Approval]:
        """The calls that wait for a person: those of one session, or of a page of them as in `sessions`."""
        self._check_page(prefix, limit, after, session)
        if session is None:
            return await list_approvals(await self._store(), prefix=prefix or "", after=after, limit=limit)
        return await (await self._connection.session(session)).approvals()

    async def delayed(
        self, session: str | None = None, *, prefix: str = "", limit: int = 100, after: str | None = None
    ) -> list[DelayedPrompt]:
        """Prompts whose `at` has not come: those of one session, or of a page of them as in `sessions`."""
        self._check_page(prefix, limit, after, session)
        if session is None:
            return await list_delayed(await self._store(), prefix=prefix or "", after=after, limit=limit)
        return await delayed_of((await self._connection.locate(session))[0], session)

    def _check_page(self, prefix: str, limit: int, after: str | None, session: str | None = None) -> None:
        if session is not None and (prefix or after):
            raise SetupError("`prefix` and `after` choose among sessions. Leave them out, or `session`.")
        _check_count("limit", limit, 1, MAX_PAGE)
        for name, text in (("prefix", prefix), ("after", after)):
            if text:
                checks.check_name(name, text, self._limits.max_session_id_bytes)

    async def _accept(self, session: str, prompt: Prompt, reply: Address | None) -> str:
        accept = call_decisions.accept_with_decisions if prompt.decisions else inbox.accept
        return await accept(await self._store(), session, prompt, self._limits, reply)

    async def _signal(self, session: str, signal: NamedSignal) -> bool:
        return await named_signals.post(await self._store(), session, signal, self._limits)

    async def _create(
        self, session: str, events: Sequence[Event], agent: str | None = None, kept: Mapping[str, bytes] = {}
    ) -> None:
        store, keys = await self._connection.locate(session)
        await inbox.check_format(store, *events)
        if not await creating.create(store, keys, events, agent, kept):
            raise Refused("key_conflict", f"Session {session!r} exists already. Use another id.")

    async def _decide(self, session: str, decision: Decision) -> bool:
        return await (await self._connection.session(session)).decide(decision)

    async def _store(self) -> Store:
        return await self._connection.store()

    @property
    def _limits(self) -> Limits:
        return self._connection.limits

    def _run_options(
        self, version: Any, resolver: Any, overrides: Any, client_tools: Any, decisions: Any, budget: Any
    ) -> dict[str, Any]:
        decided = call_decisions.decisions_from(decisions, self._limits)
        options = options_of(self._limits, version, resolver, overrides, client_tools, decided, budget)
        return {"wishes": options, "decisions": decided}

    async def _submit(
        self,
        agent: Any,
        blocks: tuple[Content, ...],
        session: str | None,
        key: str | None,
        context: JsonObject | None,
        deadline: Deadline | None,
        tenant: str | None,
        priority: int | None,
        *,
        at: Deadline | None = None,
        reply_to: str | None = None,
        **fields: Any,
    ) -> Run:
        store, name = await self._store(), getattr(agent, "name", agent)
        if isinstance(deadline, int | float | timedelta) or isinstance(at, int | float | timedelta):
            await store.freshen_clock()
        start_ms = store.clock.now_ms()
        if (at := _as_time("at", at, start_ms)) is not None:
            start_ms, fields["at"] = checks.checked_ms("at", at), at
        fields |= {"key": key, "context": context, "tenant": tenant, "priority": priority}
        fields |= {
            "deadline": _as_time("deadline", deadline, start_ms),
            "traceparent": self._connection.traceparent(),
        }
        prompt = checks.admit(new_run_id(), name, blocks, self._limits, **fields)
        if prompt.wishes.client_tools:
            check_schemas(prompt.wishes.client_tools)
        if session is None:
            session = checks.derived_session(prompt.agent, "", prompt.key) if prompt.key else new_session_id()
        checks.check_session(session, self._limits)
        reply = (
            None
            if reply_to is None
            else Address("", checks.check_name("reply_to", reply_to), key or "", run=prompt.run)
        )
        return Run(store, session, await self._accept(session, prompt, reply))


def client_on(connection: Connection) -> Client:
    """A client on a connection that the caller has made, such as a read-only one."""
    client = Client.__new__(Client)
    client._connection = connection
    return client


def new_session_id() -> str:
    return f"s_{secrets.token_hex(8)}"


def _as_time(field: str, given: Deadline | None, start_ms: int) -> datetime | str | None:
    if not isinstance(given, int | float | timedelta):
        return given
    if (after_ms := duration_ms(given)) is None:
        raise invalid(
            f"`{field}` is {given!r}. A number counts seconds from now; for a time, give a datetime."
        )
    return time_of(start_ms + after_ms)


def _check_count(name: str, value: Any, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise SetupError(f"`{name}` is {value!r}. Give a whole number from {least} to {most:,}.")
