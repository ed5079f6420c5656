"""Parses an entry of the prompts stream into a command."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import msgspec

from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import invalid, quoted
from wakeline.kernel.admission.run_options import budget_of, decision_of
from wakeline.kernel.log.commands import Cancel, Decision, NamedSignal, Prompt
from wakeline.kernel.run.result_size import cut_for_inbox
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import JsonObject, Text
from wakeline.kernel.types.plans import RunOptions
from wakeline.store.sessions.outbox import Address
from wakeline.store.shared.streams import HEADER_FIELDS, Entry, Header, id_of
from wakeline.store.store import to_dict

Command: TypeAlias = Prompt | Cancel | Decision | NamedSignal

_WHOLE = re.compile(r"\s*[+-]?[0-9]{1,30}\s*", re.ASCII)
_OF_A_DECISION = ("session", "call", "by", "op", "agent", "reply_to")
_FIELDS = {
    "prompt": (
        *("agent", "text", "session", "key", "context", "on_busy", "deadline", "traceparent"),
        *("budget", "tenant", "priority", "reply_to", "op", "at", "blocks"),
    ),
    "cancel": ("session", "op", "agent", "reply_to", "run", "key"),
    "approve": (*_OF_A_DECISION, "arguments"),
    "deny": (*_OF_A_DECISION, "reason"),
    "answer": (*_OF_A_DECISION, "result"),
    "signal": ("session", "name", "data", "key", "op", "agent", "reply_to"),
}
_REQUIRED = {
    "prompt": ("agent", "text"),
    "cancel": ("session",),
    "approve": ("session", "call"),
    "deny": ("session", "call"),
    "answer": ("session", "call", "result"),
    "signal": ("session", "name"),
}


class Submission(NamedTuple):
    """A bad entry still has a session and an address, for its result. A cancel may name no run."""

    entry: Entry
    session: str
    address: Address
    command: Command | Refused


def new_run_id() -> str:
    return f"run_{secrets.token_hex(8)}"


def session_of(entry: Header, limits: Limits) -> str:
    """An entry's session. Its other fields are not validated."""
    if session := _name(entry.session, limits.max_session_id_bytes):
        return session
    if key := _name(entry.key):
        return checks.derived_session(_name(entry.agent), _name(entry.reply_to), key)
    return f"s_{entry.id.decode()}"


def address_of(entry: Header) -> Address:
    return Address(entry.id.decode(), _name(entry.reply_to), _name(entry.key))


def read_entry(entry: Entry, limits: Limits) -> Submission:
    fields = to_dict(entry.fields)
    names = (fields.get(name.encode(), b"") for name in HEADER_FIELDS)
    header = Header(entry.id.encode(), 0, *names)
    command: Command | Refused
    try:
        command = _command(entry, limits)
    except Refused as refusal:
        command = refusal
    return Submission(entry, session_of(header, limits), address_of(header), command)


def _hash(entry: Entry) -> str:
    """A hash of the whole entry, so all workers agree. Its id alone could be reused after a failover."""
    return hashlib.sha256(msgspec.msgpack.encode(entry)).hexdigest()[:16]


def _name(value: bytes, max_bytes: int = checks.MAX_NAME_BYTES) -> str:
    try:
        return value.decode() if len(value) <= max_bytes else ""
    except UnicodeDecodeError:
        return ""


def _texts(entry: Entry, limits: Limits) -> dict[str, str]:
    texts: dict[str, str] = {}
    for raw_name, value in zip(entry.fields[::2], entry.fields[1::2], strict=True):
        name = raw_name[:60].decode(errors="replace")
        checks.check_size(f"The field {quoted(name)}", len(value), limits)
        if name in texts:
            raise invalid(f"The field {quoted(name)} is given twice. Give it once.")
        try:
            texts[name] = value.decode()
        except UnicodeDecodeError:
            raise invalid(f"The field {quoted(name)} is not valid UTF-8. Encode it as UTF-8.") from None
    return texts


def _command(entry: Entry, limits: Limits) -> Command:
    texts = _texts(entry, limits)
    op = texts.get("op") or "prompt"
    if op not in _FIELDS:
        raise invalid(f"`op` is {quoted(op)}. Use one of: {', '.join(_FIELDS)}.")
    for name in texts:
        if name not in _FIELDS[op]:
            raise invalid(
                f"The field {quoted(name)} is unknown. The op `{op}` takes: {', '.join(_FIELDS[op])}."
            )
    # Clients in many languages write an empty string for a value that is not set.
    given = {name: text for name, text in texts.items() if text}
    for name in _REQUIRED[op]:
        if name not in given:
            raise invalid(
                f"The field `{name}` is missing or empty. The op `{op}` needs: {', '.join(_REQUIRED[op])}."
            )
    if "session" in given:
        checks.check_session(given["session"], limits)
    if "reply_to" in given:
        checks.check_name("reply_to", given["reply_to"])
    if op == "cancel":
        if "key" in given:
            checks.check_name("key", given["key"])
        return Cancel(checks.check_name("run", given["run"]) if "run" in given else "", "cancel")
    if op == "signal":
        data, sent_ms = _json("data", given, limits, Any, 'JSON, such as {} or "text"'), id_of(entry.id)[0]
        return checks.admit_signal(
            f"sig_{_hash(entry)}", given["name"], data, given.get("key"), sent_ms, limits
        )
    if op != "prompt":
        return decision_of(
            given["call"],
            op,
            limits,
            by=given.get("by"),
            arguments=_object("arguments", given, limits),
            reason=given.get("reason"),
            result=cut_for_inbox((Text(given["result"]),), limits) if op == "answer" else (),
        )
    more = _json("blocks", given, limits, list, 'a JSON list, such as [{"type": "file", ...}]')
    return checks.admit(
        f"run_{_hash(entry)}",
        given["agent"],
        checks.blocks_of([given["text"], *(more or ())], limits),
        limits,
        key=given.get("key"),
        context=_object("context", given, limits),
        on_busy=given.get("on_busy", "queue"),
        at=given.get("at"),
        deadline=given.get("deadline"),
        wishes=RunOptions(budget=budget_of(_object("budget", given, limits))),
        traceparent=given.get("traceparent"),
        tenant=given.get("tenant"),
        priority=_whole(given.get("priority")),
    )


def _whole(text: str | None) -> int | str | None:
    """Parse an integer. Any other text is returned as it is, for admission to refuse."""
    return int(text) if text and _WHOLE.fullmatch(text) else text


def _object(field: str, given: Mapping[str, str], limits: Limits) -> JsonObject | None:
    found: JsonObject | None = _json(field, given, limits, JsonObject, "a JSON object")
    return found


def _json(field: str, given: Mapping[str, str], limits: Limits, kind: Any, wanted: str) -> Any:
    if field not in given:
        return None
    encoded = checks.check_values(f"`{field}`", given[field].encode(), limits)
    try:
        return msgspec.json.decode(encoded, type=kind)
    except RecursionError:
        raise checks.too_deep(field, limits) from None
    except (ValueError, msgspec.DecodeError) as error:
        raise invalid(f"`{field}` cannot be read ({error}). Send {wanted}.") from None
