"""The async client. It needs only Redis: no agent code and no local worker."""

import secrets
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

from wakeline.client import call_decisions, forks
from wakeline.client.connection import Connection
from wakeline.client.controls import ControlCalls
from wakeline.client.reads import ReadCalls, check_count
from wakeline.client.rewinds import RewindCalls
from wakeline.client.run import Run
from wakeline.client.schedules import ScheduleCalls
from wakeline.client.supplied_history import events_from
from wakeline.client.variants import choose
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import invalid, quoted
from wakeline.kernel.admission.run_options import budget_of, options_of
from wakeline.kernel.log.commands import OnBusy, Prompt
from wakeline.kernel.log.events import Event
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject, Message
from wakeline.kernel.types.plans import RunOptions
from wakeline.kernel.types.times import duration_ms, time_of
from wakeline.store.sessions import creating, inbox
from wakeline.store.sessions.outbox import Address
from wakeline.store.store import CredentialProvider, Store
from wakeline.workers.background.entries import new_run_id
from wakeline.workers.common import settings
from wakeline.workers.tools.client_tools import check_schemas

if TYPE_CHECKING:
    from wakeline.workers.agents.agent import Agent

Deadline: TypeAlias = datetime | timedelta | float | str
PromptText: TypeAlias = str | Content | Sequence[str | Content | JsonObject]


class Client(ControlCalls, ReadCalls, RewindCalls, ScheduleCalls):
    """Sends prompts to agents, and reads their results and sessions.

    It needs only Redis, and none of the agents' code. Open it once with `async with`, and use it on one event
    loop. A call that names an unknown session raises `NotFound`, unless it starts one.

    Args:
        url: The Redis URL. The default is `WAKELINE_URL`, or else this folder's private server.
        namespace: The prefix of all keys. The default is `WAKELINE_NAMESPACE`, or else `wakeline`.
        patience: Seconds for which a call is resent while Redis is away, before it raises `Unavailable`. The
            default is `WAKELINE_PATIENCE`, or else 10.
        durability: With `replicated`, sends and results wait for the replicas. The default is
            `WAKELINE_DURABILITY`, or else `master`.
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
        """Close the connections. Leaving `async with` does this too."""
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
        """Queue a prompt, and return its run. The prompt is then stored, and gets exactly one outcome.

        Its message enters the transcript even if it is cancelled or passes its deadline in the queue.

        Args:
            agent: An agent or a workflow, or its name.
            text: A string, or a list of strings and `Text`, `Image` and `File` blocks.
            session: The conversation's id, which may be any text. Without one, it is derived from `key`, or
                else new.
            key: Makes a resend harmless: the same key in the same session returns the first run, with its
                `at` and `reply_to`. It is remembered for `Limits.key_seconds`.
            context: JSON for tools and hooks. It is logged, and hidden from the model.
            on_busy: What to do if the session has a run. `queue` waits its turn, `interrupt` cancels that run
                first, and `reject` raises `Refused`. `steer` joins that run before its next model call, and
                shares its waits and outcome. It gets a run of its own if a queued prompt is ahead of it, its
                `context` differs, its `deadline` is earlier, or the run ends first.
            deadline: When the run fails if it has not ended: seconds from now, a `timedelta`, or a time with
                its zone. A queued prompt fails only when its turn comes.
            tenant: Whose prompt it is. Tenants share the workers' slots equally.
            priority: Among the tenant's waiting sessions, a higher one goes first. The default is 0.
            budget: The most that the run may spend. It replaces the agent's.
            overrides: For this run: `model`, `temperature`, `max_output_tokens` or `reasoning_effort`.
            version: The agent's version to run on. The default is the newest, unless a rollout is set.
            resolver: The name of one of the worker's resolvers.
            decisions: For calls that already wait in the session, by id: `"approve"`, `"deny"`, or a dict
                with `decision` and the arguments of `approve`, `deny` or `answer`. They count at once, and
                hold even if the prompt later fails, as it does if one names an unknown call. The prompt runs
                once the waiting run has ended, so follow that run to learn if it waits again.
            client_tools: Tools that the sender runs, for this run, as dicts. `name` is 1 to 64 letters,
                digits, `_` and `-`, and is not that of one of the agent's tools. `description` is for the
                model, and `parameters` is the JSON Schema of an object.
            at: Delays the prompt until then, given like `deadline`. A past time is due at once. Its place in
                the queue, its version, `on_busy`, a relative `deadline` and the life of its `key` all count
                from then. With `reject`, a busy session then gives it a failure of the kind `busy`.
            reply_to: A name. The results also go to the stream `results:NAME`, and to the `Webhook` of that
                name.

        Raises:
            Refused: Nothing was stored. Its `kind` is `invalid_prompt`, `limit`, `busy`, `deleted`, or
                `key_conflict` if the key was used with other content. With `decisions` it is
                `capability_mismatch` if the agent's profile forbids the request, which the client cannot
                foresee where a resolver picks the agent.
            Unavailable: The prompt may or may not have been stored. Send it again with the same `key`.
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
        """Start a run that goes on from the session's last message, with a fresh step count.

        After a prompt, a tool result or a reply that was cut off, it calls the model. It settles a reply's
        open calls as after a crash, and returns a finished reply as it is. A workflow goes on from its log.

        Args:
            agent, context, budget: As in `send`. The default is the last run's.
            key, deadline, tenant, priority, overrides, version, resolver: As in `send`.
            decisions, client_tools, at, reply_to: As in `send`.
        """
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
        """Start a session from a conversation that took place elsewhere.

        Args:
            session: The new session's id.
            history: `Message` objects or Chat Completions messages, with their images and files. System
                messages are dropped.
            open_calls: With `error`, calls that have no result get an error result. With `run`, those of the
                last reply are left for `resume(session, agent=...)` to run.

        Raises:
            Refused: Nothing was stored. Its `kind` is `key_conflict` if the session exists.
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
            agent, text, session, key, context, deadline, tenant, priority, budget, reply_to: As in `send`.
            variants: Each is a dict that may hold `model`, `instructions` and `temperature`, which replace
                the agent's own. A model must be the agent's, or among its `allowed_models`. Choose one with
                `commit_branch`.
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

        Of two commits that race, one wins. Repeating the winning one is harmless.

        Args:
            branch: The variant's id, from `Result.waiting_for` or `branches`.
            timeout: Seconds to wait for a worker to accept or refuse the choice.

        Raises:
            NotFound: There is no such branch.
            Refused: Nothing was changed. Its `kind` is `stale_branch` if a later prompt has come, or
                `settled_branch` if the run has ended or a stored choice contradicts this one.
            ResultTimeout: No worker has acted yet. The choice is stored.
        """
        store, keys, _ = await self._connection.existing(session)
        return Run(store, session, (await choose(store, keys, branch, timeout, commits=True)).run)

    async def discard_branch(self, session: str, branch: str, *, timeout: float | None = 30) -> None:
        """Give a variant up. Discarding the last one cancels the run.

        It takes `branch` and `timeout`, and raises, as `commit_branch` does.
        """
        store, keys, _ = await self._connection.existing(session)
        await choose(store, keys, branch, timeout, commits=False)

    async def fork(self, session: str, *, at: int | None = None, to: str | None = None) -> str:
        """Start an independent session from this one's conversation, and return its id.

        The fork keeps the agent, its state and the context. Calls that are open at that point get error
        results, and waits and signals are not copied. Its tools run afresh, so it can make a payment a second
        time. `retry` and `rewind` do not.

        Args:
            at: The seq of the last event to take. The default is the session's last.
            to: The new session's id. The default is a random one.
        """
        check_count("at", 1 if at is None else at, 1, 2**53)
        store, source, head = await self._connection.existing(session)
        _, keys = await self._connection.locate(new_session_id() if to is None else to)
        events, agent = await forks.start_of(store, source, head, at)
        await self._create(keys.session, events, agent, await forks.long_results(store, source, events))
        return keys.session

    async def _accept(self, session: str, prompt: Prompt, reply: Address | None) -> str:
        accept = call_decisions.accept_with_decisions if prompt.decisions else inbox.accept
        return await accept(await self._store(), session, prompt, self._limits, reply)

    async def _create(
        self, session: str, events: Sequence[Event], agent: str | None = None, kept: Mapping[str, bytes] = {}
    ) -> None:
        store, keys = await self._connection.locate(session)
        await inbox.check_format(store, *events)
        if not await creating.create(store, keys, events, agent, kept):
            raise Refused("key_conflict", f"Session {session!r} exists already. Use another id.")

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
