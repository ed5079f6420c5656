"""Validates a prompt, whether it comes from a client or from the prompts stream."""

import hashlib
import math
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar, get_args

import msgspec

from wakeline.kernel.log.commands import Decision, NamedSignal, OnBusy, Prompt
from wakeline.kernel.types import files
from wakeline.kernel.types.definition import Variant
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.json_values import ValueCounter, nests_deeper, storable, storable_text
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Block, Content, File, JsonObject, Media, Text, ToolUse
from wakeline.kernel.types.plans import NO_OPTIONS, RunOptions
from wakeline.kernel.types.times import ms_of

_Settings = TypeVar("_Settings")

MAX_NAME_BYTES = 256
MAX_PRIORITY = 1_000_000
_BUSY_MODES = get_args(OnBusy)
_LAST_YEAR = 9998
_FRAMING_BYTES = 1024
_MOST_CALLS = 2048
_VALUES_PER_BLOCK = 200
_PIECE_BYTES = 64 << 10
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,127}/[\w.+-]{1,127}( ?;[ -~]{0,255})?", re.ASCII)
# By W3C Trace Context: no id is all zeros, and only a later version may have more fields.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}(-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2})(-.*)?"
)


def admit(
    run: str,
    agent: str,
    blocks: tuple[Content, ...],
    limits: Limits,
    *,
    key: str | None = None,
    context: Any = None,
    on_busy: Any = "queue",
    at: datetime | str | None = None,
    deadline: datetime | str | None = None,
    variants: tuple[Variant, ...] = (),
    wishes: RunOptions = NO_OPTIONS,
    decisions: tuple[Decision, ...] = (),
    traceparent: Any = None,
    tenant: Any = None,
    priority: Any = None,
) -> Prompt:
    """The prompt as it will be stored. Raises Refused."""
    check_agent(agent)
    if key is not None:
        check_name("key", key)
    if on_busy not in _BUSY_MODES:
        raise invalid(f"`on_busy` is {quoted(on_busy)}. Use one of: {', '.join(_BUSY_MODES)}.")
    check_count("The prompt", len(blocks), "blocks", limits)
    check_count("The prompt", len(decisions), "decisions", limits)
    if any(type(each) is Text and nests_deeper(each.native, limits.max_json_depth) for each in blocks):
        raise too_deep("native", limits)
    size = sum(map(size_of, blocks))
    if variants or decisions or wishes.client_tools:
        size += len(msgspec.json.encode([variants, decisions, wishes.client_tools]))
    if context is not None:
        context = checked_json("context", context, limits)
        size += len(msgspec.json.encode(context))
    check_size("The prompt", size, limits)
    check_stored("The prompt", [blocks, context, variants, wishes, decisions], limits)
    for block in blocks:
        if isinstance(block, Media):
            _check_media(block)
    at_ms = None if at is None else checked_ms("at", at)
    deadline_ms = None if deadline is None else checked_ms("deadline", deadline)
    if at_ms is not None and deadline_ms is not None and deadline_ms <= at_ms:
        raise invalid("`deadline` is not after `at`, so the run could never start. Give a later deadline.")
    if at_ms is not None and decisions:
        raise invalid("`decisions` apply at once, so they cannot go with `at`. Send them by themselves.")
    return Prompt(
        run=run,
        agent=agent,
        blocks=blocks,
        key=key,
        context=context,
        on_busy=on_busy,
        at_ms=at_ms,
        deadline_ms=deadline_ms,
        variants=variants,
        wishes=wishes,
        decisions=decisions,
        traceparent=None if traceparent is None else _checked_traceparent(traceparent),
        tenant=check_tenant(tenant),
        priority=check_priority(priority),
    )


def admit_signal(id: str, name: Any, data: Any, key: Any, sent_ms: int, limits: Limits) -> NamedSignal:
    """Raises Refused. The data is a call's result, so it has that limit."""
    check_name("name", name)
    data = checked_value("data", data, limits)
    if (size := len(msgspec.json.encode(data))) > (limit := limits.max_tool_result_bytes):
        message = f"`data` is {size:,} bytes; the limit is {limit:,} (max_tool_result_bytes). Send less."
        raise Refused("limit", message)
    return NamedSignal(
        id, str.__str__(name), sent_ms, data, key=None if key is None else check_name("key", key)
    )


def check_tenant(tenant: Any) -> str | None:
    if tenant is not None and "\0" in check_name("tenant", tenant):
        raise invalid("`tenant` holds a NUL character. Remove it.")
    return None if tenant is None else str.__str__(tenant)


def check_priority(priority: Any) -> int:
    is_whole = isinstance(priority, int) and not isinstance(priority, bool)
    if priority is None or (is_whole and abs(priority) <= MAX_PRIORITY):
        return int(priority or 0)
    raise invalid(
        f"`priority` is {'out of range' if is_whole else quoted(priority)}. "
        f"Give a whole number from {-MAX_PRIORITY} to {MAX_PRIORITY}; a higher one goes first."
    )


def traceparent_in(text: Any) -> str | None:
    """The W3C `traceparent` in the text, as version 00, or None if it is not valid."""
    found = _TRACEPARENT.fullmatch(text.strip()) if isinstance(text, str) else None
    return found and f"00{found[1]}"


def _checked_traceparent(text: Any) -> str:
    if traceparent := traceparent_in(text):
        return traceparent
    raise invalid(
        f"`traceparent` is {quoted(text)}. Give the W3C header's value: 00-, 32 hex digits, -, 16 more, -01."
    )


def blocks_of(text: Any, limits: Limits) -> tuple[Content, ...]:
    """A prompt's content: a string, or a list of strings, blocks, and blocks in their JSON form."""
    parts = text if isinstance(text, list | tuple) else [text]
    check_count("The prompt", len(parts), "blocks", limits)
    blocks = tuple(map(_block, parts))
    if not any(isinstance(block, Media) or block.text.strip() for block in blocks):
        raise invalid("The prompt's text is empty. Send some text or an image.")
    return blocks


def variants_of(variants: Any, limits: Limits) -> tuple[Variant, ...]:
    if not isinstance(variants, list | tuple) or not variants:
        raise invalid(
            '`variants` must be a list of one or more, like [{"temperature": 0}, {"temperature": 1}].'
        )
    if len(variants) > limits.max_variants:
        message = f"There are {len(variants):,} variants; the limit is {limits.max_variants} (max_variants)."
        raise Refused("limit", message)
    return tuple(variant_of(each, f"Variant {number}") for number, each in enumerate(variants, 1))


def converted(given: Any, kind: type[_Settings], rule: str) -> _Settings:
    """Convert `given` to `kind`, or raise Refused. `rule` says what is accepted, and starts the message."""
    try:
        return msgspec.convert(given, kind)
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        fault = storable_text(str(error)[:120])
        raise invalid(f"{rule}: {fault.removesuffix('.')}.") from None


def variant_of(settings: Any, subject: str) -> Variant:
    rule = f"{subject} is a dict that may hold `model`, `instructions` and `temperature`"
    variant = converted(settings, Variant, rule)
    if variant.temperature is not None and not 0 <= variant.temperature < math.inf:
        raise invalid(f"{subject} has the `temperature` {variant.temperature}. Give a number from 0.")
    if variant.model is not None:
        check_name("model", variant.model)
    return variant.replace(instructions=variant.instructions and storable_text(variant.instructions))


def check_agent(agent: Any) -> str:
    if "\0" in (name := check_name("agent", agent)):
        raise invalid("`agent` holds a NUL character. Remove it.")
    return name


def check_session(session: Any, limits: Limits) -> str:
    return check_name("session", session, limits.max_session_id_bytes, " (max_session_id_bytes)")


def check_name(field: str, value: Any, max_bytes: int = MAX_NAME_BYTES, setting: str = "") -> str:
    """Names are never repaired: two different ones could become the same."""
    if not isinstance(value, str) or not value:
        raise invalid(f"`{field}` must be a string that is not empty, not {quoted(value)}.")
    try:
        size = len(value.encode())
    except UnicodeEncodeError:
        raise invalid(f"`{field}` holds a lone surrogate, which is not valid Unicode. Remove it.") from None
    if size > max_bytes:
        raise Refused("limit", f"`{field}` is {size:,} bytes long; the limit is {max_bytes:,}{setting}.")
    return value


def check_size(subject: str, size: int, limits: Limits) -> None:
    if size > (limit := limits.max_prompt_bytes):
        raise Refused("limit", f"{subject} is {size:,} bytes; the limit is {limit:,} (max_prompt_bytes).")


def check_stored(subject: str, value: Any, limits: Limits) -> None:
    """Bounds the JSON that is stored. It may be a third over the limit, as base64 makes an image."""
    size, limit = len(msgspec.json.encode(value)), limits.max_prompt_bytes * 4 // 3 + _FRAMING_BYTES
    if size > limit:
        raise Refused(
            "limit",
            f"{subject} would take {size:,} bytes as JSON, with its escapes and blocks; "
            f"the limit is {limit:,} (four thirds of max_prompt_bytes).",
        )


def check_count(subject: str, count: int, things: str, limits: Limits) -> None:
    if count > (limit := limits.max_prompt_blocks):
        raise Refused(
            "limit", f"{subject} has {count:,} {things}; the limit is {limit:,} (max_prompt_blocks)."
        )


def max_values(limits: Limits) -> int:
    """Decoding costs by the value, not by the byte. Only tiny values reach this within max_prompt_bytes."""
    return _VALUES_PER_BLOCK * limits.max_prompt_blocks


def check_values(subject: str, encoded: bytes, limits: Limits) -> bytes:
    """Returns the JSON, unless it would take too long to decode."""
    counter, limit = ValueCounter(), max_values(limits)
    if len(encoded) > limit:
        for at in range(0, len(encoded), _PIECE_BYTES):
            counter.add(encoded[at : at + _PIECE_BYTES])
            if counter.count > limit:
                raise too_many_values(subject, limit, limits)
    return encoded


def too_many_values(subject: str, limit: int, limits: Limits) -> Refused:
    times = limit // limits.max_prompt_blocks
    return Refused(
        "limit",
        f"{subject} holds over {limit:,} JSON values, the limit ({times} times max_prompt_blocks). "
        "Send fewer, or send them as a string.",
    )


def too_many_calls(subject: str, blocks: Sequence[Block], limits: Limits) -> str | None:
    """Why a reply cannot be logged at all. Each fold of its results takes the square of their number."""
    count, limit = sum(type(each) is ToolUse for each in blocks), max(_MOST_CALLS, limits.max_calls_per_reply)
    if count <= limit:
        return None
    return f"{subject} makes {count:,} calls; at most {limit:,} are stored (see max_calls_per_reply)."


def size_of(block: Content) -> int:
    if isinstance(block, Media):
        return len(block.data or block.url or "")
    return len(block.text) if block.text.isascii() else len(block.text.encode())


def derived_session(agent: str, reply_to: str, key: str) -> str:
    """The session of a keyed prompt that names none, so that a resend meets its first copy."""
    return "s_" + hashlib.sha256(msgspec.json.encode([agent, reply_to, key])).hexdigest()[:24]


def invalid(message: str) -> Refused:
    return Refused("invalid_prompt", message)


def quoted(value: Any) -> str:
    """A short quote of bad input, safe to store."""
    return repr(value[:60]) if isinstance(value, str) else f"a value of type {type(value).__name__}"


def _block(part: Any) -> Content:
    if isinstance(part, str):
        return Text(storable_text(str.__str__(part)))
    try:
        block: Content = msgspec.convert(storable(msgspec.to_builtins(part)), Content)
    except (TypeError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise invalid(
            f"A prompt is a string, or a list of strings, Text, Image and File blocks: {error}. "
            "Send other data, such as a workflow's input, as JSON text."
        ) from None
    return block


def _check_media(block: Media) -> None:
    url = block.url or ""
    kind = url[5:300].partition(",")[0] if url.startswith("data:") else block.media_type
    if isinstance(block, File):
        check_name("name", block.name or "-", files.MAX_LABEL * 4)
        if not _MEDIA_TYPE.fullmatch(block.media_type):
            raise invalid(f'A File has the `media_type` {quoted(kind)}. Give one like "application/pdf".')
    elif not files.may_be_image(kind):
        raise invalid(
            f'An Image has the `media_type` {quoted(kind)}, which is not like "image/png". '
            'Send a document as a File (in JSON, "type": "file").'
        )


def checked_json(field: str, value: Any, limits: Limits) -> JsonObject:
    if not isinstance(value, dict):
        raise invalid(f"`{field}` must be a JSON object, not {quoted(value)}.")
    checked: JsonObject = checked_value(field, value, limits)
    return checked


def checked_value(field: str, value: Any, limits: Limits) -> Any:
    if nests_deeper(value, limits.max_json_depth):
        raise too_deep(field, limits)
    try:
        try:
            encoded = msgspec.json.encode(value)
        except (TypeError, UnicodeEncodeError):
            encoded = msgspec.json.encode(storable(value))
        check_size(f"`{field}`", len(encoded), limits)
        check_values(f"`{field}`", encoded, limits)
        # Tools then see the same values before and after a takeover.
        return msgspec.json.decode(encoded)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise invalid(f"`{field}` must hold only JSON values: {error}.") from None


def too_deep(field: str, limits: Limits) -> Refused:
    return Refused("limit", f"`{field}` nests more than {limits.max_json_depth} deep (max_json_depth).")


def checked_ms(field: str, given: datetime | str) -> int:
    try:
        time = msgspec.convert(given.strip() if isinstance(given, str) else given, datetime)
    except (msgspec.ValidationError, UnicodeEncodeError):
        time = None
    if time is None or time.utcoffset() is None or not 1970 <= time.year <= _LAST_YEAR:
        text = str(given)[:60]
        raise invalid(
            f"`{field}` is {text!r}. Give an RFC 3339 time with its zone, like 2030-01-31T09:00:00Z."
        )
    return ms_of(time)
