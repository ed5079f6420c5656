"""Edit and regenerate. Both rewind to before a prompt and send one in its place, so no effect is repeated."""

import contextlib
import hashlib
import secrets
from collections.abc import Sequence

from wakeline.client import rewinds
from wakeline.gateway.chat.intake import Chat
from wakeline.gateway.chat.reading import Reading
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import StepScheduled, UserMessage
from wakeline.kernel.types.errors import Refused, ResultTimeout
from wakeline.kernel.types.messages import Content, JsonObject
from wakeline.workers.tools.client_tools import check_schemas

_CANCEL_SECONDS = 5


def tag_for(request_id: str | None) -> str:
    """For the new prompt's key. It is never the same twice, but `is_tag_for` knows the request by it."""
    return f"{_digest(request_id) if request_id else ''}.{secrets.token_hex(4)}"


def is_tag_for(request_id: str | None, tag: str) -> bool:
    return bool(request_id and tag.startswith(f"{_digest(request_id)}."))


def _digest(request_id: str) -> str:
    return hashlib.sha256(request_id.encode()).hexdigest()[:16]


async def replace_prompt(
    chat: Chat,
    reading: Reading,
    old: UserMessage,
    blocks: tuple[Content, ...],
    key: str,
    context: JsonObject | None,
    client_tools: Sequence[JsonObject],
) -> None:
    """Cancels the open run first. If another request has taken `old` back meanwhile, it does nothing."""
    new = _admitted(chat, blocks, context, client_tools).replace(key=key)

    def adapt(before: Prompt) -> Prompt:
        # Someone with more rights may have sent the old prompt. A limited token gets none of them.
        if chat.caller.grant or before.agent != new.agent:
            return new.replace(run=before.run, traceparent=before.traceparent)
        return before.replace(
            blocks=new.blocks,
            key=key,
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


def _admitted(
    chat: Chat, blocks: tuple[Content, ...], context: JsonObject | None, client_tools: Sequence[JsonObject]
) -> Prompt:
    """It is checked before anything is cancelled."""
    limits, fields = chat.gateway.limits, chat.prompt_fields(context)
    wishes = options_of(limits, None, None, None, client_tools, (), fields.pop("budget", None))
    check_schemas(wishes.client_tools)
    return checks.admit("", chat.agent, blocks, limits, wishes=wishes, **fields)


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
