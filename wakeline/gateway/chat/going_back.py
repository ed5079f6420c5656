"""Edit and regenerate. Both rewind to before a prompt and send one in its place, so no effect is repeated."""

import contextlib
import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from wakeline.client import rewinds
from wakeline.client.queued_prompts import first_queued
from wakeline.gateway.chat.intake import Chat
from wakeline.gateway.chat.message_ids import MessageIds
from wakeline.gateway.chat.reading import Reading, is_prompt
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import StepScheduled, UserMessage
from wakeline.kernel.types.errors import Refused, ResultTimeout
from wakeline.kernel.types.messages import Content, JsonObject, Text
from wakeline.workers.tools.client_tools import check_schemas

_CANCEL_SECONDS = 5


@dataclass(frozen=True)
class Replacement:
    """The message that is to take another's place. Each copy of its request has the same `request_id`."""

    chat: Chat
    ids: MessageIds
    id: str
    blocks: tuple[Content, ...]
    request_id: str | None
    context: JsonObject | None
    client_tools: Sequence[JsonObject]

    def is_same_as(self, prompt: UserMessage) -> bool:
        return self.ids.id_of(prompt) == self.id and _shown(prompt.blocks) == _shown(self.blocks)

    def was_sent(self, reading: Reading) -> bool:
        """Whether an earlier copy of the request has sent it, though a rewind may have left it since."""
        tags = (self.ids.tag_of(each) for each in reading.events if is_prompt(each))
        return bool(mark := self._mark) and any(each.startswith(f"{mark}.") for each in tags)

    async def came_after(self, seq: int) -> bool:
        """Whether it is queued, or logged after `seq`. Other content under its id is refused."""
        chat, ids = self.chat, self.ids
        found: Prompt | UserMessage | None = await first_queued(
            chat.gateway.connection, chat.session, lambda key: ids.parts_of(key)[1] == self.id
        )
        if not found:
            now = await chat.read(lambda reading: reading.events[0].seq <= seq)
            found = next(
                (each for each in now.prompts if each.seq > seq and ids.id_of(each) == self.id), None
            )
        if found and _shown(found.blocks) != _shown(self.blocks):
            raise Refused(
                "busy",
                f"Another text for message {checks.quoted(self.id)} came first, so this one is not stored. "
                "Send it again once a run has taken that one.",
            )
        return bool(found)

    async def send(self, reading: Reading, old: UserMessage) -> None:
        """Cancels the open run first. If another request has taken `old` back meanwhile, that one counts."""
        chat = self.chat
        # A key counts once, so an id that is used again needs a tag.
        tag = f"{self._mark}.{secrets.token_hex(4)}" if self.id == self.ids.id_of(old) else ""
        new = self._admitted(old.blocks if self.is_same_as(old) else self.blocks)
        new = new.replace(key=self.ids.key(self.id, tag))

        def adapt(before: Prompt) -> Prompt:
            # Someone with more rights may have sent the old prompt. A limited token gets none of them.
            if chat.caller.grant or before.agent != new.agent:
                return new.replace(run=before.run, traceparent=before.traceparent)
            return before.replace(
                blocks=new.blocks,
                key=new.key,
                context=new.context or before.context,
                variants=(),
                wishes=before.wishes.replace(client_tools=new.wishes.client_tools),
            )

        try:
            await _end_open_run(chat, reading)
            await rewinds.replace_prompt(chat.client, chat.session, old.seq, chat.agent, adapt)
        except Refused:
            now = await chat.read(lambda found: found.events[0].seq <= old.seq)
            if any(each.seq == old.seq for each in now.prompts):
                raise
            await self.came_after(old.seq)

    @property
    def _mark(self) -> str:
        return hashlib.sha256(self.request_id.encode()).hexdigest()[:16] if self.request_id else ""

    def _admitted(self, blocks: tuple[Content, ...]) -> Prompt:
        """It is checked before anything is cancelled."""
        limits, fields = self.chat.gateway.limits, self.chat.prompt_fields(self.context)
        wishes = options_of(limits, None, None, None, self.client_tools, (), fields.pop("budget", None))
        check_schemas(wishes.client_tools)
        return checks.admit("", self.chat.agent, blocks, limits, wishes=wishes, **fields)


def _shown(blocks: Sequence[Content]) -> list[object]:
    """What every protocol carries to its client and back."""
    return [
        each.text if isinstance(each, Text) else (each.data or each.url, getattr(each, "name", ""))
        for each in blocks
    ]


async def _end_open_run(chat: Chat, reading: Reading) -> None:
    if not (run := reading.state.run):
        return
    # Its cancel may undo steps that the next run would take for done.
    if any(type(each) is StepScheduled and each.run == run for each in reading.standing):
        raise Refused("busy", f"Session {chat.session!r} has a workflow at work. Wait for it, or cancel it.")
    joined = {each.prompt for each in reading.prompts if each.run == run}
    if (await chat.open_prompts(reading)).runs - {run} - joined:
        raise Refused("busy", f"Session {chat.session!r} has queued prompts. Wait for them, or cancel them.")
    if cancelled := await chat.client.cancel(chat.session, run=run):
        with contextlib.suppress(ResultTimeout):  # The rewind then says that the session is busy.
            await cancelled.result(_CANCEL_SECONDS)
