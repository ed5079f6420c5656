"""Shape a history into turns that a strict provider accepts. The log itself is never changed."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence

import msgspec

from wakeline.kernel.types.messages import (
    Artifact,
    Block,
    File,
    Image,
    JsonObject,
    Media,
    Message,
    Native,
    Text,
    Thinking,
    ToolResult,
    ToolUse,
)
from wakeline.workers.models.wire.lenient_json import as_count
from wakeline.workers.models.wire.tool_names import legal_name

OPENING = Message("user", (Text("(The conversation starts here.)"),))
CONTINUE = Message("user", (Text("Continue."),))
NO_OUTPUT = Text("(no output)")
ASSISTANT_IMAGE = Text("(an image)")


class _CallIds:
    """Assigns a request's call ids. Each depends only on earlier calls, so a cached prefix stays valid."""

    def __init__(self, legal: re.Pattern[str], used: set[str]) -> None:
        self._legal, self._used = legal, used
        self.by_call: dict[str, str] = {}

    def assign(self, call: str, provider_id: str) -> str:
        sent = provider_id if self._legal.fullmatch(provider_id) else ""
        repeats = 0
        while not sent or sent in self._used:
            # Nine letters and digits: the one form that Mistral accepts, and legal everywhere else.
            sent = hashlib.sha256(f"{repeats}:{call}".encode(errors="surrogatepass")).hexdigest()[:9]
            repeats += 1
        self._used.add(sent)
        self.by_call[call] = sent
        return sent


def for_provider(
    provider: str, legal_id: re.Pattern[str], messages: Iterable[Message], used_ids: set[str]
) -> list[Message]:
    """The messages without blank text or other providers' native parts, and with `call` as the id to send."""
    ids = _CallIds(legal_id, used_ids)
    addressed = []
    for message in messages:
        blocks = [
            _block_to_send(block, message, message.provider == provider, ids) for block in message.blocks
        ]
        addressed.append(Message(message.role, tuple([block for block in blocks if block is not None])))
    return addressed


def _block_to_send(block: Block, message: Message, own: bool, ids: _CallIds) -> Block | None:
    match block:
        case Text():
            if not block.text.strip():
                return None
            return block if own or block.native is None else Text(block.text)
        case Image():
            return ASSISTANT_IMAGE if message.role == "assistant" else block
        case File():
            return block
        case ToolUse():
            sent = ids.assign(block.call, block.provider_id if own else "")
            # Unparsed arguments go back as {}: servers parse the history's arguments, and refuse broken ones.
            return ToolUse(
                legal_name(block.tool), block.arguments, sent, native=block.native if own else None
            )
        case ToolResult():
            content = [part for part in block.content if isinstance(part, Media) or part.text.strip()]
            return ToolResult(ids.by_call[block.call], tuple(content) or (NO_OUTPUT,), block.outcome)
        case Artifact():
            said = msgspec.json.encode(block.value).decode() if block.value is not None else block.url
            return Text(f"(an artifact {block.name!r}{f': {said}' if said else ''})")
        case Thinking() | Native():
            return block if own and block.native else None


def has_content(message: Message) -> bool:
    return any(not isinstance(block, Thinking) for block in message.blocks)


def user_at_both_ends(messages: Sequence[Message], *, paused: bool = False) -> list[Message]:
    """Start and end with the user. Providers take a final assistant message as a prefill, or refuse it."""
    turns = [message for message in messages if has_content(message)]
    if not turns or turns[0].role != "user":
        turns.insert(0, OPENING)
    if turns[-1].role == "assistant" and not paused:
        turns.append(CONTINUE)
    return turns


def url_of(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{base64.b64encode(media.data or b'').decode()}"


def expand_span(fields: JsonObject, name: str, text: str) -> JsonObject:
    """Restore a field that was stored as [start, end] in its block's text."""
    match fields.get(name):
        case [start, end] if name:
            return fields | {name: text[as_count(start) : as_count(end)]}
    return fields
