"""The state just after a compaction, from which a worker can load a session without the log before it.

A checkpoint is only a cache. One that is damaged, or was written by a release whose state has other fields,
reads as none, and the log is folded from its start. So the state's shape is no part of the stored format.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import inspect

from wakeline.kernel.history.history import History
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import ContextCompacted, Event
from wakeline.kernel.state.fold import apply
from wakeline.kernel.state.state import State, as_logged
from wakeline.kernel.types.messages import Message, Value

_DIGEST_BYTES = 32


class Checkpoint(Value, frozen=True):
    """`seq` is that of the `context_compacted`, and `commit` the id of the commit that holds it."""

    seq: int
    commit: str
    state: State


def checkpoint_in(events: Sequence[Event], before: State, end: Position) -> Checkpoint:
    """For a commit that holds a compaction."""
    count = 1 + [type(event) for event in events].index(ContextCompacted)
    state = functools.reduce(apply, events[:count], before)
    return Checkpoint(end.seq - len(events) - 1 + count, end.commit, as_logged(state))


def encode(checkpoint: Checkpoint) -> bytes:
    body = msgspec.json.encode(checkpoint, enc_hook=list)
    return _digest(body) + body


def decode(stored: bytes) -> Checkpoint | None:
    digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if digest != _digest(body):
        return None
    return msgspec.json.decode(body, type=Checkpoint, dec_hook=_history)


def _history(_: type, messages: Any) -> History:
    return History(msgspec.convert(messages, list[Message]))


def _digest(body: bytes) -> bytes:
    return hashlib.sha256(_shape() + body).hexdigest()[:_DIGEST_BYTES].encode()


@functools.cache
def _shape() -> bytes:
    seen: set[type] = set()
    kinds = inspect.multi_type_info([State, Message])
    return " ".join(name for kind in kinds for name in _field_names(kind, seen)).encode()


def _field_names(kind: inspect.Type, seen: set[type]) -> Iterator[str]:
    inner = [
        *getattr(kind, "types", ()),
        *(getattr(kind, name, None) for name in ("item_type", "value_type")),
    ]
    if isinstance(kind, inspect.StructType) and kind.cls not in seen:
        seen.add(kind.cls)
        yield from (field.name for field in kind.fields)
        inner += [field.type for field in kind.fields]
    for each in filter(None, inner):
        yield from _field_names(each, seen)
