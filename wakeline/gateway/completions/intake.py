"""Stores what is new in a request, or else finds the run of its first copy.

A request brings no key as a rule, so its mark is stored with its input: in a prompt's key, and in the reason
of an answer to a call.
"""

import contextlib
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from wakeline.client import log_tail
from wakeline.client.queued_prompts import first_queued
from wakeline.gateway.chat.intake import NO_RESULT, Chat
from wakeline.gateway.chat.reading import Reading, is_prompt
from wakeline.gateway.chat.state import is_front_end_call
from wakeline.gateway.completions import errors, notices, unnamed
from wakeline.gateway.completions.reply import Start
from wakeline.gateway.completions.request import Request
from wakeline.gateway.errors import Rejected, bad_request
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log import events
from wakeline.kernel.log.commands import Decision
from wakeline.kernel.types.errors import NotFound, Refused
from wakeline.kernel.types.messages import Content, JsonObject

_MARK_DIGITS = 20
_REASON = "chat request "


class Accepted(NamedTuple):
    """The request's input is in `reading`, or will follow it in the log."""

    reading: Reading
    start: Start


@dataclass
class Intake:
    chat: Chat
    request: Request
    overrides: JsonObject | None

    @property
    def _key(self) -> str:
        return f"openai:{self.request.mark[:_MARK_DIGITS]}"

    @property
    def _reason(self) -> str:
        return _REASON + self.request.mark[:_MARK_DIGITS]

    async def with_history(self, is_abandoned: Callable[[], bool]) -> Accepted:
        """In a session that is the request's own. Each step does nothing for a resend."""
        chat, request, limits = self.chat, self.request, self.chat.gateway.limits
        tools = request.client_tools()
        # A prompt that is refused must leave no session behind.
        wishes = options_of(limits, None, None, self.overrides, tools, ())
        checks.admit("", chat.agent, request.blocks, limits, wishes=wishes)
        await chat.create(request.history(), tools)
        if is_abandoned():
            # Its resend may have looked for the session too early, and be running in another by now.
            raise Rejected(errors.status_of(errors.GONE), errors.GONE.kind, errors.GONE.message)
        reading = await chat.read(lambda _: not (request.key or request.is_retry))
        self._check_key(reading)
        if request.blocks:
            return Accepted(reading, Start(await self._send(self._key)))
        run = await chat.gateway.client.resume(
            chat.session, agent=chat.agent, key=self._key, overrides=self.overrides, client_tools=tools
        )
        return Accepted(reading, Start(run.id))

    async def without_history(self) -> Accepted:
        return await (self._message() if self.request.blocks else self._results())

    async def _results(self) -> Accepted:
        chat, results = self.chat, self._results_by_call()
        handle = await chat.gateway.connection.session(chat.session, must_exist=False)
        unknown = bad_request(
            "A `tool` message answers no call that this session has asked its client to run. "
            "Check its `tool_call_id`, and the header Wakeline-Session."
        )
        try:
            await handle.kind_of_wait(next(iter(results)))  # Or else the whole log is read in vain.
        except NotFound:
            raise unknown from None

        def asks_in(reading: Reading) -> dict[str, events.ApprovalRequested]:
            asks = (each for each in reading.events if type(each) is events.ApprovalRequested)
            return {each.call: each for each in asks if is_front_end_call(each) and each.call in results}

        reading = await chat.read(lambda reading: bool(asks_in(reading)))
        if len(asks := asks_in(reading)) < len(results):
            raise unknown
        said = self._for_client_tools(reading, goes_on=False)
        await chat.decide(await self._decisions(reading, said))
        return Accepted(reading, Start(next(iter(asks.values())).run or "", frozenset(said or asks)))

    async def _message(self) -> Accepted:
        chat = self.chat
        queued = await first_queued(
            chat.gateway.connection, chat.session, lambda key: key.startswith(self._key)
        )
        key = queued.key if queued else None
        reading = await chat.read(await self._how_far_to_read(is_queued=bool(key)))
        self._check_key(reading)
        if not key and (start := self._first_copy(reading) or await self._answer(reading)):
            return Accepted(reading, start)
        decisions = await self._decisions(reading, self._for_client_tools(reading, goes_on=True))
        run = await (self._send(key) if key else self._send_anew(reading))
        await chat.decide(decisions)
        return Accepted(reading, Start(run))

    async def _how_far_to_read(self, *, is_queued: bool) -> Callable[[Reading], bool]:
        """A request that is known to be a resend may have had its first copy some turns ago."""
        since = time.time() - unnamed.RESEND_SECONDS if self.request.is_retry else None
        if self.request.key:
            with contextlib.suppress(NotFound):
                await log_tail.run_with_key(self.chat.gateway.connection, self.chat.session, self._key)
                since = 0
        if since is None or is_queued:
            return lambda _: True
        return lambda reading: _seconds(reading.events[0]) < since or any(map(self._is_own, reading.events))

    def _is_own(self, event: events.Event) -> bool:
        if is_prompt(event):
            return (event.key or "").startswith(self._key)
        return type(event) is events.ApprovalDecided and event.reason == self._reason

    def _check_key(self, reading: Reading) -> None:
        prompts = (each for each in reading.events if is_prompt(each) and each.key == self._key)
        if self.request.key and any(each.blocks != self.request.blocks for each in prompts):
            raise Rejected(
                409, "key_conflict", "The Idempotency-Key came with another message. Use a new key."
            )

    def _first_copy(self, reading: Reading) -> Start | None:
        """None if the request is new, though it may say the same as an earlier one."""
        own = next(filter(self._is_own, reversed(reading.events)), None)
        if own is None or not self._is_resend_of(own, reading):
            return None
        if type(own) is events.ApprovalDecided:
            return Start(own.run or "", frozenset([own.call]))
        return Start(getattr(own, "prompt", None) or own.run or "")

    def _is_resend_of(self, own: events.Event, reading: Reading) -> bool:
        request, state = self.request, reading.state
        if request.key or (request.is_retry and _seconds(own) > time.time() - unnamed.RESEND_SECONDS):
            return True
        if state.run == own.run and not state.wait:
            return True
        later = [each for each in reading.events if each.seq > own.seq]
        if any(map(_is_input, later)):
            return False
        # Some libraries resend as a first try, so that word alone must never repeat an effect.
        if not request.is_first_try or any(map(unnamed.has_effect, later)):
            return True
        # A client that keeps the conversation has a longer one when its user says the same again.
        went_well = state.run == own.run or type(state.outcome) is events.RunSucceeded
        return went_well and request.last_reply is not None

    async def _answer(self, reading: Reading) -> Start | None:
        """Gives the message to the question that waits, if there is one."""
        chat, state = self.chat, reading.state
        waits = state.wait.waiting_for if state.wait else [each.wait for each in state.asks.values()]
        ask = next((state.asks[each.call] for each in waits if each.kind == "question"), None)
        if ask is None or notices.came_before(notices.question_in(ask.wait), self.request.last_reply):
            return None
        said = self._for_client_tools(reading, goes_on=True) | {ask.call: _answer_of(self.request.blocks)}
        await chat.decide(decisions := await self._decisions(reading, said))
        if all(each.call != ask.call for each in decisions):
            handle = await chat.gateway.connection.session(chat.session)
            if (await handle.first_decision(ask.call)).reason != self._reason:
                return None  # Someone else has answered, or it has expired.
        return Start(ask.run or "", frozenset([ask.call]))

    async def _decisions(self, reading: Reading, said: dict[str, JsonObject]) -> list[Decision]:
        checked = await self.chat.decisions(reading.state, said)
        return [each.replace(reason=each.reason or self._reason) for each in checked]

    def _results_by_call(self) -> dict[str, tuple[Content, ...]]:
        return {unnamed.call_in(id): result for id, result in self.request.results.items()}

    def _for_client_tools(self, reading: Reading, *, goes_on: bool) -> dict[str, JsonObject]:
        """`goes_on`: there is a new message, which a call without a result must not block."""
        results, denial = self._results_by_call(), {"decision": "deny", "reason": NO_RESULT}
        calls = [each.call for each in reading.state.asks.values() if is_front_end_call(each)]
        return {
            call: _answer_of(results[call]) if call in results else denial
            for call in calls
            if goes_on or call in results
        }

    async def _send_anew(self, reading: Reading) -> str:
        """Two copies that come at once have read the same last input, and so get the same key."""
        if self.request.key:
            return await self._send(self._key)
        last = next((each.seq for each in reversed(reading.events) if _is_input(each)), 0)
        try:
            return await self._send(f"{self._key}:{last}")
        except Refused as refused:
            # A deleted session of this id has had the same message at the same place.
            if refused.kind != "deleted" or self.request.is_retry:
                raise
        return await self._send(f"{self._key}:{last}:{secrets.token_hex(4)}")

    async def _send(self, key: str) -> str:
        request = self.request
        tools, has_key = request.client_tools(), request.key is not None
        return await self.chat.send(
            request.blocks, key=key, overrides=self.overrides, client_tools=tools, may_differ=not has_key
        )


def _answer_of(result: tuple[Content, ...]) -> JsonObject:
    return {"decision": "answer", "result": list(result)}


def _is_input(event: events.Event) -> bool:
    """An answer that was given elsewhere does not count: the client's last request is still its last."""
    is_answer = type(event) is events.ApprovalDecided and event.reason.startswith(_REASON)
    return is_answer or is_prompt(event) or type(event) is events.SessionRewound


def _seconds(event: events.Event) -> float:
    return event.at.timestamp() if event.at else 0
