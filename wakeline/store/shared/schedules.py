"""Schedules: a record for each, changed by compare-and-set, and for each owner a set of when they are due."""

import contextlib
import secrets
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from wakeline.kernel.log.schedules import ScheduleState
from wakeline.kernel.types.errors import NoRoom, StorageError
from wakeline.store.scripts import Script
from wakeline.store.shared import agents
from wakeline.store.store import Store

_SWAP = Script("schedules/swap")
_DUE = Script("schedules/due")
_POSTPONE = Script("schedules/postpone")
_NONCE_BYTES = 16
_PAGE = 64
_decode = msgspec.json.Decoder(ScheduleState).decode


class Record(NamedTuple):
    """`stored` is empty if there is no such schedule. `state` is None then, or if it cannot be read."""

    name: str
    stored: bytes
    state: ScheduleState | None

    def readable(self) -> ScheduleState:
        if self.state is None:
            raise StorageError(
                f"The schedule {self.name!r} is damaged, or was written by a newer release. "
                "Upgrade Wakeline, or remove it and add it again."
            )
        return self.state


async def read(store: Store, names: Sequence[str]) -> list[Record]:
    found: list[Record] = []
    for at in range(0, len(names), _PAGE):
        page = names[at : at + _PAGE]
        found += map(_record, page, await store.link.call("HMGET", store.keys.schedules, *page))
    return found


async def names(store: Store) -> list[str]:
    return sorted(each.decode() for each in await store.link.call("HKEYS", store.keys.schedules))


async def owned_by(store: Store, owner: str) -> list[str]:
    return [each.decode() for each in await store.link.call("ZRANGE", store.keys.schedules_due(owner), 0, -1)]


async def revision(store: Store) -> bytes | None:
    """It changes when an app's schedule is added or replaced, and when any is removed."""
    found: bytes | None = await store.link.call("GET", store.keys.schedules_revision)
    return found


async def due(store: Store, owners: Iterable[str], now_ms: int) -> tuple[list[Record], int | None]:
    """A page of these owners' due schedules, and the earliest time at which any of theirs is due."""
    keys = (store.keys.schedules, *map(store.keys.schedules_due, owners))
    found, earliest_ms = await store.link.run(_DUE, keys, (now_ms, _PAGE))
    return [_record(name.decode(), stored) for name, stored in found], earliest_ms


async def swap(store: Store, seen: Record, state: ScheduleState | None, due_ms: int = 0) -> Record | None:
    """Store the state, or with None remove the schedule. Returns None if it has changed since it was read."""
    nonce, old = secrets.token_hex(_NONCE_BYTES // 2).encode(), seen.state
    stored = nonce + msgspec.json.encode(state) if state else b""
    owners = [each.owner for each in (state, old) if each]
    if seen.stored and not old:
        owners += ["", *await agents.names(store)]
    is_declared = state and not (old and (old.spec, old.owner) == (state.spec, state.owner))
    is_revised = not state or (is_declared and state.owner)
    answer = await store.link.run(
        _SWAP,
        (store.keys.schedules, store.keys.schedules_revision, *map(store.keys.schedules_due, owners or [""])),
        (
            *(seen.name, seen.stored[:_NONCE_BYTES], stored, due_ms),
            *(nonce if is_revised else "", "1" if is_declared and not is_revised else ""),
        ),
        confirm=True,
    )
    if answer == b"full":
        raise NoRoom("unavailable", "Redis is nearly out of memory, so the schedule was not stored.")
    return Record(seen.name, stored, state) if answer == b"saved" else None


async def postpone(store: Store, seen: Record, owners: Iterable[str], until_ms: int) -> None:
    """For a schedule that this worker cannot fire. Its record stays as it is."""
    keys = (store.keys.schedules, *map(store.keys.schedules_due, owners))
    await store.link.run(_POSTPONE, keys, (seen.name, seen.stored[:_NONCE_BYTES], until_ms))


def _record(name: str, stored: bytes | None) -> Record:
    with contextlib.suppress(ValueError, msgspec.DecodeError):
        return Record(name, stored or b"", _decode(stored[_NONCE_BYTES:]) if stored else None)
    return Record(name, stored or b"", None)
