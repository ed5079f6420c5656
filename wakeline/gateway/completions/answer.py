"""The answer to a request that is accepted: as chunks while the run goes on, or whole."""

import asyncio
import contextlib
import time
from collections.abc import AsyncGenerator

import msgspec

from wakeline.client import run_stream
from wakeline.client.viewer import Viewer
from wakeline.gateway.chat.follower import Follower
from wakeline.gateway.chat.intake import Chat
from wakeline.gateway.chat.reading import Reading
from wakeline.gateway.completions import errors, shapes, unnamed
from wakeline.gateway.completions.intake import Accepted
from wakeline.gateway.completions.reply import Form, Reply
from wakeline.gateway.completions.request import Request
from wakeline.gateway.completions.shapes import Chunk, ChunkChoice, MessageDelta
from wakeline.gateway.errors import Problem
from wakeline.gateway.memory import current_claim
from wakeline.gateway.routes.streams import DONE, frame_of
from wakeline.kernel.types.errors import Unavailable

_DRAINED = "The gateway is draining, and the run goes on."


class Answer:
    """It keeps nothing of the request's text, and lets go of the reading once it has shown that."""

    def __init__(self, chat: Chat, request: Request, accepted: Accepted, form: Form) -> None:
        self.chat, self.run, self._form = chat, accepted.start.run, form
        self.reply = Reply(accepted.start, form)
        self._reading: Reading | None = accepted.reading
        # A run that calls the client's tools has several completions, and clients tell messages apart by id.
        self._id, self._created = f"chatcmpl-{self.run}-{request.mark[:8]}", int(time.time())
        self._has_usage = bool(request.body.stream_options and request.body.stream_options.include_usage)
        self._may_delete = bool(form.unnamed) and not (request.key or request.body.store)

    async def frames(self) -> AsyncGenerator[bytes, None]:
        reply = self.reply
        yield self._frame([ChunkChoice(0, MessageDelta(role="assistant", content=""), None)])
        async with contextlib.aclosing(self._deltas()) as deltas:
            async for delta in deltas:
                yield self._frame([ChunkChoice(0, delta, None)])
        if reply.problem:
            yield self.error_frames(reply.problem)
            return
        last = self._frame([ChunkChoice(0, MessageDelta(), reply.finish_reason)], is_last=True)
        yield last + (self._frame([]) if self._has_usage else b"") + DONE

    def error_frames(self, problem: Problem) -> bytes:
        return frame_of(self.error(problem)) + DONE

    def error(self, problem: Problem) -> errors.OpenAIError:
        if session := self._form.unnamed:
            # To send it again would start another run.
            message = _DRAINED if problem.kind == "unavailable" else problem.message
            problem = Problem(problem.kind, f"{message} Its session is {session}.")
        return errors.error_of(problem, errors.status_of(problem))

    async def whole(self) -> shapes.Completion:
        """It means nothing if the reply then has a `problem`."""
        deltas, reply, claim = [], self.reply, current_claim.get()
        async for delta in self._deltas():
            deltas.append(delta)
            claim.kept = (claim.kept or 0) + len(delta.content or "") + len(delta.reasoning_content or "")
        calls = [call for each in deltas for call in each.tool_calls or ()]
        refusal = "".join(each.refusal or "" for each in deltas)
        text = "".join(each.content or "" for each in deltas)
        message = shapes.CompletionMessage(
            role="assistant",
            content=text or (None if calls or refusal else ""),
            refusal=refusal or None,
            reasoning_content="".join(each.reasoning_content or "" for each in deltas) or None,
            tool_calls=calls or None,
        )
        choices, usage = [shapes.Choice(0, message, reply.finish_reason)], shapes.usage_of(reply.usage)
        return shapes.Completion(
            self._id, "chat.completion", self._created, self.chat.agent, choices, usage, reply.waiting_for
        )

    async def tidy(self) -> None:
        """Call it once the answer is sent."""
        if self._may_delete and self.reply.outcome and not self.reply.problem:
            await unnamed.delete_if_spent(self.chat.gateway, self.chat.session)

    async def _deltas(self) -> AsyncGenerator[MessageDelta, None]:
        reply, reading, self._reading = self.reply, self._reading, None
        assert reading
        follower = await self._follower(reading)
        logged = [delta for item in Viewer(None, 0, "").see(reading.events) for delta in reply.see(item)]
        del reading
        current_claim.get().keep(len(msgspec.json.encode(logged)))
        for delta in logged:
            yield delta
        del logged
        if not reply.outcome:
            async with contextlib.aclosing(follower.items()) as items:
                async for item in items:
                    for delta in reply.see(item):
                        yield delta
                    if reply.outcome:
                        break
        for delta in reply.finish(follower.state):
            yield delta

    async def _follower(self, reading: Reading) -> Follower:
        """The input is stored, so an outage is waited out."""
        while True:
            with contextlib.suppress(Unavailable):
                return await self.chat.follow(reading)
            await asyncio.sleep(run_stream.POLL_SECONDS)

    def _frame(self, choices: list[ChunkChoice], *, is_last: bool = False) -> bytes:
        chunk = Chunk(self._id, "chat.completion.chunk", self._created, self.chat.agent, choices)
        if self._has_usage:
            chunk.usage = None if choices else shapes.usage_of(self.reply.usage)
        if is_last:
            chunk.waiting_for = self.reply.waiting_for
        return frame_of(chunk)
