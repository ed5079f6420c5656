"""What a chat request may read and store. A limited token's rights are applied here, for every protocol."""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Self

import msgspec
from litestar import Request
from litestar.connection import ASGIConnection
from litestar.handlers import BaseRouteHandler

from wakeline.admin import pool
from wakeline.client import log_tail
from wakeline.client.call_decisions import decisions_from
from wakeline.client.client import new_session_id
from wakeline.client.keyed_history import create_with_keys
from wakeline.client.metered_client import post_decision
from wakeline.client.session_handle import SessionHandle
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.chat.follower import Follower
from wakeline.gateway.chat.message_ids import MessageIds
from wakeline.gateway.chat.reading import Reading, read
from wakeline.gateway.chat.state import ChatState, ask_id
from wakeline.gateway.errors import Rejected, bad_request, forbidden
from wakeline.gateway.state import GatewayState
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import Decision, OnBusy
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.messages import Content, JsonObject, Message
from wakeline.workers.tools.client_tools import check_schemas

NO_RESULT = "The user went on without a result."
_MAX_NEW_MESSAGES = 32


async def guard(request: ASGIConnection[Any, Any, Any, Any], _: BaseRouteHandler) -> None:
    """The response shows the conversation, so the right to send is not enough."""
    caller: Caller = request.state.caller
    caller.must_have("read")
    if "agent" in request.path_params:
        caller.must_use(request.path_params["agent"])


async def body_of(request: Request[Any, Any, Any]) -> JsonObject:
    """Litestar would keep a body that it has parsed until the stream ends."""
    try:
        return msgspec.json.decode(b"".join([piece async for piece in request.stream()]), type=JsonObject)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise bad_request(f"The body is not a JSON object: {str(error)[:200]}.") from None


def check_new_messages(ids: MessageIds, new: Collection[str]) -> None:
    if len(new) > _MAX_NEW_MESSAGES:
        raise Rejected(413, "limit", f"There are over {_MAX_NEW_MESSAGES} new user messages. Send fewer.")
    for id in new:
        ids.key(id)


class Chat:
    """One request's access to one session, which need not exist yet."""

    def __init__(self, gateway: GatewayState, caller: Caller, agent: str, handle: SessionHandle) -> None:
        self.gateway, self.caller, self.agent, self.session = gateway, caller, agent, handle.id
        self._handle, self.client = handle, gateway.client_for(caller)
        self._steering: set[str] = set()

    @classmethod
    async def open(cls, gateway: GatewayState, caller: Caller, agent: str, session: str | None) -> Self:
        if session is None:
            if caller.grant:
                raise forbidden("A limited token must name a session that it was issued for.")
            session = new_session_id()
        caller.must_reach(session)
        caller.must_use(agent)
        if not await pool.is_published(gateway.connection, checks.check_agent(agent)):
            raise NotFound(f"No worker has published an agent named {agent!r}. Check the name, or start one.")
        return cls(gateway, caller, agent, await gateway.connection.session(session, must_exist=False))

    async def read(self, is_enough: Callable[[Reading], bool] = lambda _: True) -> Reading:
        """The last turn or a few more, and earlier ones until `is_enough` says so or the log is whole."""
        return await read(self.gateway.connection, self.caller, self.session, is_enough)

    async def create(
        self,
        history: Sequence[Message | JsonObject],
        client_tools: Sequence[JsonObject] = (),
        keys: Sequence[str] = (),
    ) -> None:
        """Start the session from a history, as `Client.create` takes it, unless the session exists.

        The next prompt's `client_tools` are checked first, so that a bad one leaves no session behind.
        `keys` are for the user's messages.
        """
        if self.caller.grant:
            raise forbidden(
                "A limited token cannot supply a history. Send only the new message, "
                "or create the session with the full token first."
            )
        check_schemas(options_of(self.gateway.limits, None, None, None, client_tools, ()).client_tools)
        try:
            await create_with_keys(self.client, self.session, history, keys)
        except Refused as refused:
            if refused.kind != "key_conflict":
                raise

    async def send(
        self,
        blocks: Sequence[Content],
        *,
        key: str | None = None,
        context: JsonObject | None = None,
        overrides: JsonObject | None = None,
        client_tools: Sequence[JsonObject] = (),
        on_busy: OnBusy = "steer",
        may_differ: bool = True,
    ) -> str:
        """Returns the prompt's run. Of the prompts with one `key` the first counts."""
        self.caller.must_not_set(overrides=overrides)
        fields = self.prompt_fields(context)
        fields |= {"key": key, "on_busy": on_busy, "overrides": overrides, "client_tools": client_tools}
        try:
            run = (await self.client.send(self.agent, blocks, session=self.session, **fields)).id
        except Refused as refused:
            # A message that is queued may come again with newer tools or state.
            if not (key and may_differ and refused.kind == "key_conflict"):
                raise
            run = await log_tail.run_with_key(self.gateway.connection, self.session, key)
        if on_busy == "steer":
            self._steering.add(run)
        return run

    def prompt_fields(self, context: JsonObject | None) -> dict[str, Any]:
        """A limited token brings its own context, tenant, priority and budget."""
        self.caller.must_not_set(context=context)
        if grant := self.caller.grant:
            return {name: getattr(grant, name) for name in ("context", "tenant", "priority", "budget")}
        return {"context": context}

    async def decisions(self, state: ChatState, said: Mapping[str, JsonObject]) -> tuple[Decision, ...]:
        """Checks what is `said` for calls of `state.asks`, in the form of `Client.send`'s `decisions`.

        One whose call was decided meanwhile is dropped, and needs no right.
        """
        meant = {ask_id(state.asks[call]) for call in said}
        waiting = [each for each in await self._handle.approvals() if ask_id(each) in meant] if said else []
        if any(each.kind == "approval" for each in waiting):
            self.caller.must_have("decide")
        by = {"by": self.caller.grant.user if self.caller.grant else None}
        found = decisions_from({each.call: said[each.call] | by for each in waiting}, self.gateway.limits)
        if found:
            await self._handle.check_decisions(found)
        return found

    async def decide(self, decisions: Sequence[Decision]) -> None:
        for decision in decisions:
            await post_decision(self.client, self.session, decision)

    async def open_prompts(self, reading: Reading) -> log_tail.OpenPrompts:
        return await log_tail.prompts_open_after(self.gateway.connection, self.session, reading.seq)

    async def follow(self, reading: Reading, only: Collection[str] | None = None) -> Follower:
        """From the end of `reading`. It waits for all open prompts, or for those of the runs in `only`."""
        runs = (await self.open_prompts(reading)).runs
        runs |= {each.prompt for each in reading.prompts if each.prompt and each.run in runs}
        runs = runs if only is None else runs.intersection(only)
        steering = (self._steering & runs) - {each.prompt or each.run for each in reading.prompts}
        return Follower(
            self._handle, self.caller, copy.deepcopy(reading.state), reading.cursor, runs, steering
        )
