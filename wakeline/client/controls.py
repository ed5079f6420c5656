"""The client's calls that act on a session at work: cancels, signals, deletes and decisions."""

import secrets
from typing import TYPE_CHECKING, Any

from wakeline.client import call_decisions
from wakeline.client.connection import Connection
from wakeline.client.run import Run
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import decision_of
from wakeline.kernel.log.commands import Decision, NamedSignal
from wakeline.kernel.types.messages import JsonObject
from wakeline.store.sessions import inbox, named_signals
from wakeline.workers.background import deleting

if TYPE_CHECKING:
    pass


class ControlCalls:
    _connection: Connection

    async def cancel(self, session: str, *, run: "str | Run | None" = None) -> Run | None:
        """Ask for the session's run in progress to end, or else the next that is not cancelled yet.

        Text that was already streamed stays in the transcript, marked `incomplete`, and open calls get a
        result. The other queued and delayed prompts stay.

        Args:
            run: Cancel this run instead. A queued one gets its outcome when its turn comes. A delayed one
                ends at once, with no worker, and never enters the log or the transcript.

        Returns:
            The run, or None if there is none or it has ended.
        """
        store, _, _ = await self._connection.existing(session)
        named = "" if run is None else checks.check_name("run", getattr(run, "id", run))
        found, _ = await inbox.cancel(store, session, run=named)
        return None if found is None else Run(store, session, found)

    async def signal(self, session: str, name: str, data: Any = None, *, key: str | None = None) -> bool:
        """End a wait for the signal `name`, of `ctx.wait_for` or `flow.wait_for`. It needs no worker.

        Each signal ends one wait, and the oldest signal of a name goes to the oldest wait. One that nothing
        waits for is kept for 7 days, across runs. It is in time if it was sent before the time-out, whenever
        a worker reads it. A wait can still time out while its signal is on the way: in a prompts stream that
        is over a second behind, or from a root session to its delegate. The signal is then kept.

        A session may keep `max_queued_prompts` unused signals, with `max_prompt_bytes` of data in all. One
        that a call waits for is taken even past these `Limits`, or when Redis is nearly full.

        Args:
            name: Up to 256 bytes.
            data: The waiting call's result: JSON of up to `max_tool_result_bytes`. The event
                `signal_received` logs it as it came, before any hook.
            key: Makes a resend harmless for 7 days. Up to 256 bytes.

        Returns:
            False if the session has had this `key` before, in which case nothing more is stored.

        Raises:
            NotFound: There is no such session.
            Refused: Nothing was stored. Its `kind` is `invalid_prompt`, `limit`, or `key_conflict` if the key
                was used with another name or other data.
        """
        store, _ = await self._connection.locate(session)
        await store.freshen_clock()
        id, now_ms = f"sig_{secrets.token_hex(8)}", store.clock.now_ms()
        return await self._signal(
            session, checks.admit_signal(id, name, data, key, now_ms, self._connection.limits)
        )

    async def delete(self, session: str) -> None:
        """Remove the session, its children and their files, for good. It needs no worker.

        Open prompts end as `cancelled`. The id can be used again at once, for a new session.
        """
        store, _ = await self._connection.locate(session)
        await deleting.delete(store, session, self._connection.limits)

    async def approve(
        self, session: str, call: str, *, by: str | None = None, arguments: JsonObject | None = None
    ) -> bool:
        """Let a call that waits for approval run. It needs no worker.

        The first decision on a call wins. The `before_tool` hooks see an approved call once more, just before
        it runs, and may block it. The hook that asked does not ask again. If another one asks, the call is
        blocked and the model is told to call again, unless the approver edited the call.

        Args:
            session: The call's session. For a delegate's call, prefer the root session: after a decision on
                the child, the root shows the wait until a worker has passed the news up.
            call: The call's id, from `approvals` or `Result.waiting_for`.
            by: Who decided. It is logged as given, and not checked.
            arguments: Run the tool on these instead. The model sees them as its own. They are checked here
                against the tool's schema, and by the worker against its types. `flow.approval` takes none.

        Returns:
            False if the call was decided before or has expired, or if its run or one above it is cancelled or
                overdue. Nothing has then changed.

        Raises:
            NotFound: No such call has waited in the session.
            Refused: The arguments do not fit, or the call waits for something else. It still waits.
        """
        return await self._decide(
            session, decision_of(call, "approve", self._connection.limits, by=by, arguments=arguments)
        )

    async def deny(
        self, session: str, call: str, *, reason: str | None = None, by: str | None = None
    ) -> bool:
        """Keep a call that waits from running. The model reads who denied it and the `reason`, and goes on.

        It takes `session`, `call` and `by`, and returns, as `approve` does.
        """
        return await self._decide(
            session, decision_of(call, "deny", self._connection.limits, by=by, reason=reason)
        )

    async def answer(self, session: str, call: str, result: Any, *, by: str | None = None) -> bool:
        """Give a call that waits its `result`, as a tool would return it. The `after_tool` hooks see it.

        It takes `session`, `call` and `by`, and returns, as `approve` does.

        Raises:
            Refused: The result has no JSON form. The call still waits.
        """
        return await self._decide(
            session, call_decisions.answer_of(call, result, self._connection.limits, by)
        )

    async def _signal(self, session: str, signal: NamedSignal) -> bool:
        return await named_signals.post(
            await self._connection.store(), session, signal, self._connection.limits
        )

    async def _decide(self, session: str, decision: Decision) -> bool:
        return await (await self._connection.session(session)).decide(decision)
