"""A session's row as stored. An idle one's is packed, since it stays in Redis when the log has left.

Once the session's runs are indexed, the row starts with a mark that scripts read: `~`, the time of the last
commit, and the short id of the last run.
"""

import base64

import msgspec

from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.kernel.types.messages import Value
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections.sessions import Row
from wakeline.projections.stored_runs import run_id, short_id


class _Packed(Value, frozen=True, array_like=True):
    """MessagePack in base64; its defaults may be left out. `age_ms` is from the first commit to the last."""

    seq: int
    commit: bytes
    agent: str | None
    age_ms: int
    runs: int = 1
    status: str = "succeeded"
    failure_kind: str | None = None
    branch_count: int = 0


_encode_json, _decode_json = msgspec.json.Encoder().encode, msgspec.json.Decoder(Row).decode
_pack, _unpack = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Packed).decode


def encode(row: Row, format: int, session: str = "") -> bytes:
    """Release 0.1 reads only JSON."""
    if format < BASE_FORMAT or not (row.created and row.updated):
        return _encode_json(row.replace(open_runs=()))
    last_run, updated_ms = short_id(session, row.run) if row.run else "", ms_of(row.updated)
    mark = f"~{updated_ms:011x}{last_run} ".encode()
    if row.branches or row.approvals or row.calls or row.version or row.open_runs or not run_id(last_run):
        return mark + _encode_json(row)
    start = row.seq, bytes.fromhex(row.commit), row.agent, updated_ms - ms_of(row.created)
    rest = row.runs, row.status, row.failure_kind, row.branch_count
    return mark + base64.b64encode(_pack((*start, *(() if rest == _Packed.__struct_defaults__ else rest))))


def decode(stored: bytes) -> Row:
    """Raises ValueError."""
    if not is_indexed(stored):
        return _decode_json(stored)
    (updated_ms, last_run), rest = mark_of(stored), stored.partition(b" ")[2]
    if rest.startswith(b"["):
        return _decode_json(rest)
    packed = _unpack(base64.b64decode(rest))
    return Row(
        *(packed.seq, packed.commit.hex(), packed.agent, packed.status, run_id(last_run), packed.runs),
        *(time_of(updated_ms - packed.age_ms), time_of(updated_ms), packed.failure_kind, packed.branch_count),
    )


def is_indexed(stored: bytes) -> bool:
    return stored.startswith(b"~")


def mark_of(stored: bytes) -> tuple[int, str]:
    return int(stored[1:12], 16), stored[12:].partition(b" ")[0].decode()


def is_at(stored: bytes, position: Position) -> bool:
    try:
        return decode(stored).position == position
    except ValueError:
        return False
