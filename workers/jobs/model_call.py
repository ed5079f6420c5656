"""The two jobs of a model call: composing its request, and making it."""

import random
import secrets
import time
from collections.abc import Awaitable
from itertools import takewhile
from typing import Any

from msgspec.json import encode

from wakeline.kernel.effects import CallModel, Compose
from wakeline.kernel.inputs import (
    Composed,
    ModelDeferred,
    ModelFailed,
    ModelReplied,
    RemoteTaskReported,
    Streamed,
)
from wakeline.kernel.requests.call_config import base_slot, joined
from wakeline.kernel.types.failures import RETRIED
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.mending import mended_call
from wakeline.kernel.types.messages import Reply, ToolUse
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.agents.hooks.chain import HookEvents, HookFailed, has_failed
from wakeline.workers.agents.hooks.edits import InvalidHookResult
from wakeline.workers.common.logs import log
from wakeline.workers.common.user_code import USER_ERRORS, is_closing
from wakeline.workers.jobs.base import Job, JobContext
from wakeline.workers.jobs.permits import Permit
from wakeline.workers.jobs.remote import turn_of
from wakeline.workers.jobs.tokens import TokenWriter
from wakeline.workers.models.base import CallOptions, Emit, ModelFailure


class ComposeJob(Job[Compose]):
    async def _work(self) -> None:
        agent, ctx, request, framing = self._agent, self._ctx, self._effect.request, self._effect.framing
        if agent.code.instructions and framing is not None:
            try:
                own = await agent.hooks.ask(
                    "instructions", "before_model", _text, agent.code.instructions, ctx
                )
            except HookFailed as failed:
                return self._finish(Composed(self._key, request, (failed.act,)))
            request = request.replace(instructions=joined(own, framing))
        models = (agent.rules.definition.model, *agent.rules.definition.allowed_models)
        edited, acts = await agent.hooks.before_model(ctx, request, models)
        return self._finish(Composed(self._key, edited, acts, edited.model != request.model))


class ModelCall(Job[CallModel]):
    def __init__(self, job_context: JobContext, effect: CallModel, attempt: int) -> None:
        """`attempt` is the seq of the call's `reasoning_started` event; 0 for a branch's call."""
        agent, self._request = job_context.agent, effect.request
        self._output_type = agent.code.output if effect.is_answer else None
        # An `after_model` hook may remove text, so with one, tokens are not streamed.
        self._tokens = None if agent.hooks.at["after_model"] else TokenWriter(job_context, attempt)
        self._has_emitted = False
        self._connection = agent.code.models.get(effect.slot)
        self._host = self._connection.host if self._connection else effect.request.model
        is_in_chain = base_slot(effect.slot) in agent.rules.fallback_chains
        self._health_key = agent.health_key(effect.slot, effect.caller.tenant) if is_in_chain else None
        if self._health_key:
            job_context.services.health.note_call(self._health_key)
        super().__init__(job_context, effect)

    def streamed(self) -> Streamed | None:
        return self._tokens.streamed(self._key) if self._tokens else None

    def show_tokens(self, attempt: int) -> None:
        if self._tokens:
            self._tokens.show(attempt)

    async def _work(self) -> None:
        tokens = self._tokens
        try:
            reply = await self._call_with_permit(self._emit)
        except ModelFailure as failure:
            self._note_answer(failure)
            return self._fail(failure, is_outage=await self._is_outage(failure))
        except USER_ERRORS as error:
            if not self._wanted or is_closing(error):
                raise
            message = f"The model raised {type(error).__name__}. The worker's log has the traceback."
            log.error("The model raised an exception.", exc_info=error)
            return self._fail(ModelFailure("provider_permanent", message))
        finally:
            if tokens:
                tokens.close()
        if isinstance(reply, ModelDeferred):
            return self._finish(reply)
        self._note_answer(None)
        duration_ms = self._elapsed_ms()
        acts: HookEvents = ()
        if not tokens:
            reply, acts = await self._after_model(reply)
            if has_failed(acts):
                return self._fail(ModelFailure("hook", acts[-1].description, usage=reply.usage), acts)
        output, fault = self._output(reply)
        return self._finish(
            ModelReplied(
                key=self._key,
                reply=reply,
                nonce=secrets.token_hex(5),
                duration_ms=duration_ms,
                acts=acts,
                output=output,
                output_fault=fault,
            )
        )

    async def _after_model(self, reply: Reply) -> tuple[Reply, HookEvents]:
        """Hooks see the calls as they would run. Those that no hook changes are logged as written."""
        tools = self._agent.rules.tools
        shown = tuple(
            mended_call(each, tools.get(each.tool)) if isinstance(each, ToolUse) else each
            for each in reply.blocks
        )
        edited, acts = await self._agent.hooks.after_model(self._ctx, reply.replace(blocks=shown))
        written = {encode(new): old for new, old in zip(shown, reply.blocks, strict=True) if new is not old}
        blocks = tuple(written.get(encode(each), each) if written else each for each in edited.blocks)
        return edited.replace(blocks=blocks), acts

    def _emit(self, kind: str, piece: str) -> None:
        if piece and not self._has_emitted:
            self._has_emitted = True
            self._agent.metrics.first_token_seconds.observe(self._elapsed_ms() / 1000)
        if self._tokens:
            self._tokens.emit(kind, piece)

    async def _call_with_permit(self, emit: Emit) -> Reply | ModelDeferred:
        meter = self._connection.meter if self._connection else None
        if meter is None:
            return await self._complete(self._request, emit)
        permit = Permit(self._context, self._effect, meter)
        try:
            if deferred := await permit.wait():
                return deferred
            self._started = time.monotonic()
            reply = await self._complete(self._request, emit)
            permit.count(reply.usage, reply)
            return reply
        except ModelFailure as failure:
            permit.count(failure.usage)
            if failure.kind == "provider_rate_limited":
                permit.pause_account(failure.retry_after_ms, self._elapsed_ms())
            raise
        finally:
            permit.end()

    def _complete(self, request: ModelRequest, emit: Emit) -> Awaitable[Reply]:
        remote, call = self._agent.code.remote, self._effect.remote
        if remote and call:
            return remote.call(turn_of(self._context, call, request), emit, self._on_remote_task)
        assert self._connection is not None
        schema = self._output_type.schema if self._output_type else None
        return self._connection.call(request, emit, CallOptions(self._ctx, schema, self._effect.left_out))

    def _note_answer(self, failure: ModelFailure | None) -> None:
        health = self._services.health
        self._agent.metrics.count_call(self._request.model, has_reply=failure is None)
        if failure is None and self._health_key:
            health.note_reply(self._health_key)
        has_answered = failure is None or failure.has_status or failure.kind == "provider_stream"
        if has_answered and health.is_new_answer(self._host):
            self._services.spawn(health.share_answer(self._host))

    async def _is_outage(self, failure: ModelFailure) -> bool:
        if failure.kind not in RETRIED or failure.is_fault:
            return False
        services = self._services
        if self._health_key:
            services.spawn(services.health.note_failure(self._health_key, self._request.model))
        return await services.health.has_answered(self._host)

    def _on_remote_task(self, task: str, context: str) -> None:
        if self._wanted:
            self._context.on_update(
                RemoteTaskReported(self._key, storable_text(task), storable_text(context))
            )

    def _output(self, reply: Reply) -> tuple[Any, str | None]:
        output = self._output_type
        if output is None or any(type(block) is ToolUse and block.tool for block in reply.blocks):
            return None, None
        # A turn that the provider paused is answered in several replies.
        paused = list(takewhile(lambda each: each.role == "assistant", reversed(self._request.messages)))
        try:
            return output.parse("".join(each.text for each in reversed(paused)) + reply.text), None
        except ValueError as fault:
            return None, storable_text(str(fault))
        except USER_ERRORS as error:
            log.error("The output type's own check raised an exception.", exc_info=error)
            return None, f"Checking it raised {type(error).__name__}."

    def _fail(self, failure: ModelFailure, acts: HookEvents = (), *, is_outage: bool = False) -> None:
        self._finish(
            ModelFailed(
                key=self._key,
                kind=failure.kind,
                message=failure.message,
                jitter=random.random(),
                duration_ms=self._elapsed_ms(),
                retry_after_ms=failure.retry_after_ms,
                is_outage=is_outage,
                refusal=failure.refusal,
                usage=failure.usage,
                acts=acts,
            )
        )


def _text(answer: Any) -> str:
    if not isinstance(answer, str):
        raise InvalidHookResult(f"returned a {type(answer).__name__}, not a string")
    return storable_text(answer)
