"""A session's row as stored. An idle one's is packed, since it stays in Redis when the log has left."""

import base64
import re

import msgspec

from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections.sessions import Row

_RUN = re.compile(r"run_((?:[0-9a-f]{2})+)")


class _Packed(Value, frozen=True, array_like=True):
    """MessagePack in base64; its defaults may be left out. `age_ms` is from the first commit to the last."""

    seq: int
    commit: bytes
    agent: str | None
    run: bytes
    created_ms: int
    age_ms: int
    runs: int = 1
    status: str = "succeeded"
    failure_kind: str | None = None
    branch_count: int = 0


_encode_json, _decode_json = msgspec.json.Encoder().encode, msgspec.json.Decoder(Row).decode
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Packed).decode


def encode(row: Row, format: int) -> bytes:
    """Release 0.1 reads only JSON."""
    is_busy = row.branches or row.approvals or row.calls or row.version
    run = _RUN.fullmatch(row.run or "")
    if format < BASE_FORMAT or is_busy or not (run and row.created and row.updated):
        return _encode_json(row)
    ids = bytes.fromhex(row.commit), row.agent, bytes.fromhex(run[1])
    times = ms_of(row.created), ms_of(row.updated) - ms_of(row.created)
    rest = row.runs, row.status, row.failure_kind, row.branch_count
    return base64.b64encode(
        _pack((row.seq, *ids, *times, *(() if rest == _Packed.__struct_defaults__ else rest)))
    )


def decode(stored: bytes) -> Row:
    """Raises ValueError."""
    if stored.startswith(b"["):
        return _decode_json(stored)
    packed = _unpack(base64.b64decode(stored))
    return Row(
        *(
            packed.seq,
            packed.commit.hex(),
            packed.agent,
            packed.status,
            f"run_{packed.run.hex()}",
            packed.runs,
        ),
        *(time_of(packed.created_ms), time_of(packed.created_ms + packed.age_ms)),
        *(packed.failure_kind, packed.branch_count),
    )


def is_at(stored: bytes, position: Position) -> bool:
    try:
        return decode(stored).position == position
    except ValueError:
        return False
