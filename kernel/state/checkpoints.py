"""A checkpoint is a stored copy of the state, from which a worker can load a session without its whole log.

It is only a cache. One that is damaged, or was made by another release's fold, reads as none. So the state's
shape is no part of the stored format.
"""

import hashlib
import zlib
from typing import Any

import msgspec

from wakeline.kernel.history.history import History
from wakeline.kernel.log import stored_files
from wakeline.kernel.log.commits import Position
from wakeline.kernel.state.state import State
from wakeline.kernel.types.messages import Message, Value

_DIGEST_BYTES = 32


class Checkpoint(Value, frozen=True):
    """The state at `position`. `size` is the bytes of JSON that it was built from, and is not stored."""

    position: Position = Position()
    state: State = State()
    size: int = 0


def is_at_rest(state: State) -> bool:
    """Whether no reply's call and no branch is open. An audit can start only there, so a checkpoint must."""
    return not ((state.conversation.calls and not state.workflow) or state.branches)


def encode(checkpoint: Checkpoint, fold: bytes, *, has_files: bool = False) -> tuple[bytes, int]:
    """`fold` names the code that built the state. Also returns the checkpoint's own `size`.

    With `has_files`, it refers to large content as the session's commits do.
    """
    plain = msgspec.json.encode(checkpoint.replace(size=0), enc_hook=list)
    body = zlib.compress(stored_files.split(plain)[0] if has_files else plain, 1)
    return _digest(fold, body) + body, len(plain)


def unpack(stored: bytes, fold: bytes) -> bytes | None:
    digest, body = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    return zlib.decompress(body) if digest == _digest(fold, body) else None


def decode(plain: bytes) -> Checkpoint:
    return msgspec.json.decode(plain, type=Checkpoint, dec_hook=_history).replace(size=len(plain))


def _history(_: type, messages: Any) -> History:
    return History(msgspec.convert(messages, list[Message]))


def _digest(fold: bytes, body: bytes) -> bytes:
    return hashlib.sha256(fold + body).hexdigest()[:_DIGEST_BYTES].encode()
