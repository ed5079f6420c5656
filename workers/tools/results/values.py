"""Converts a Python value to one that has a JSON form.

Only kinds that are known to be data are converted. Of any other object just the type is named, since its
`repr`, `str` and attributes can hold a secret.
"""

import asyncio
import copy
import dataclasses
import enum
import gc
import math
import sys
from collections import Counter, UserString
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from time import monotonic
from types import NoneType
from typing import Any, TypeVar
from uuid import UUID

import msgspec

from wakeline.kernel.types.messages import Image, Media, Text
from wakeline.workers.common.user_code import in_own_thread, is_on_loop
from wakeline.workers.models.wire.lenient_json import encode_json
from wakeline.workers.tools.results import known_types, pydantic_values
from wakeline.workers.tools.results.known_types import BATCH, Items, Pairs, Table
from wakeline.workers.tools.results.placement import is_small, reads_sqlite

T = TypeVar("T")

_NATIVE = frozenset({str, int, bool, NoneType, bytes, datetime, date, time, timedelta, Decimal, UUID})
_JSON = frozenset({dict, list, tuple, str, int, float, bool, NoneType})
_BASES: tuple[Any, ...] = (str, int, float, Decimal, bytes)
_MIB = 1 << 20
_ITERATOR_LIMITS = 16
"""Iterators are read up to this many times the result's limit, so that hooks see more than is stored."""
_ITEM_BYTES = 32
_TURN_SECONDS = 0.005
_UNREAD = "[Reading stopped here. Any further items are missing.]"
_WAY_OUT = "Use text, JSON values, a dataclass, a Pydantic model, an `Image` or a `File` in its place."


class IteratorRaised(BaseException):
    """Carries an iterator's exception past the handlers that turn a failed conversion into a placeholder."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


def checked(media: Media) -> Media:
    """msgspec does not check a struct on construction, and the log must be able to read it back."""
    read: Media = msgspec.json.decode(msgspec.json.encode(media), type=Media)
    return read


def encode_if_plain(value: object) -> bytes | None:
    """Most results are JSON values already, and this is several times faster than converting them."""
    if type(value) not in _JSON:
        return None
    try:
        text = msgspec.json.encode(value)  # First, since the search below would not end on a cycle.
    except Exception:
        return None
    # msgspec also takes named tuples and infinities, and loses their meaning.
    level, has_null = [value], b"null" in text
    # From Python 3.14 msgspec goes as deep as the C stack allows, which differs by machine and thread.
    for _ in range(sys.getrecursionlimit()):
        if not _JSON.issuperset(map(type, level)):
            return None
        if has_null and (math.inf in level or -math.inf in level):
            return None
        if not (level := gc.get_referents(*level)):
            return text
    return None


class JsonWriter:
    """Converts the values of one result. All of its iterators share one allowance, as any may be endless."""

    def __init__(self, limit_bytes: int, is_cancelled: Callable[[], bool]) -> None:
        self.problems: dict[str, BaseException | None] = {}
        self.images: dict[Media, int] = {}
        self._allowance = _ITERATOR_LIMITS * max(limit_bytes, _MIB)
        self._is_cancelled = is_cancelled
        self._loop: asyncio.AbstractEventLoop | None = None

    def convert(self, value: Any) -> Any:
        """Raises TypeError for a value of an unknown kind. One inside it becomes a placeholder."""
        kind = type(value)
        if kind is dict:
            value = value.copy()  # The event loop may change it meanwhile.
            if all(type(key) is str for key in value):
                return {k: v if type(v) in _NATIVE else self._part(v) for k, v in value.items()}
            return self._object(value.keys(), value.values())
        if kind is list or kind is tuple:
            return [each if type(each) in _NATIVE else self._part(each) for each in value]
        if kind is float:
            # JSON has neither. NaN stands for a missing value, and is written as null.
            return value if not math.isinf(value) else "Infinity" if value > 0 else "-Infinity"
        if kind in _NATIVE or kind is msgspec.Raw:
            return value
        if kind is Pairs:
            return self._object(*value)
        if kind is Items:
            return self._batches(map(self._part, value.items))
        if kind is Table:
            names = self._names(value.columns)
            return self._batches(dict(zip(names, self._part(row), strict=True)) for row in value.rows)
        return self.convert(self._simpler(value))

    def omit(self, value: object, error: BaseException) -> str:
        """Record that a value is left out, and return the words that say so to the model."""
        name = type(value).__name__
        if isinstance(error, _UnknownKind):
            self.problems.setdefault(f"A value of type {name} has no JSON form. {_WAY_OUT}")
        elif isinstance(error, RecursionError):
            self.problems.setdefault(f"A value of type {name} holds itself, or nests too deep. Flatten it.")
        else:
            problem = f"Converting a value of type {name} raised {type(error).__name__}. {_WAY_OUT}"
            self.problems.setdefault(problem, error)
        return f"(of type {name}) cannot be shown as JSON."

    async def beside_loop(self, work: Callable[[Any], T], value: object) -> T:
        """Do the work in a thread, unless the value is known to be small."""
        try:
            is_quick = is_small(value)
        except Exception:  # Converting it will say what is wrong.
            is_quick = False
        if is_quick:
            return work(value)
        self._loop = asyncio.get_running_loop()
        result: T = await in_own_thread(lambda: work(value), "wakeline-result")
        return result

    async def drain_async(self, source: AsyncIterator[object] | Iterable[object]) -> msgspec.Raw:
        taken: list[object] = []
        pause_at = monotonic() + _TURN_SECONDS
        async for item in source if isinstance(source, AsyncIterator) else _as_async(source):
            try:
                taken.append(await self.beside_loop(self._counted, item))
            except IteratorRaised as raised:
                raise raised.error from raised.error.__cause__
            if self._allowance <= 0:
                taken.append(self._stop_reading(source))
                break
            if monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = monotonic() + _TURN_SECONDS
        return msgspec.Raw(encode_json(taken))

    def _part(self, value: object) -> Any:
        """One odd part does not fail the whole result."""
        if self._is_cancelled():
            raise asyncio.CancelledError
        try:
            return self.convert(value)
        except RecursionError:
            raise
        except Exception as error:
            return f"[This value {self.omit(value, error)}]"

    def _simpler(self, value: Any) -> Any:
        """One step towards JSON. The order matters: a row may be a tuple, and a timestamp a datetime."""
        kind: Any = type(value)
        if simplify := known_types.simplifier(kind):
            return simplify(value)
        if isinstance(value, enum.Enum):
            return value.value
        if isinstance(value, Text):
            return value.text
        if isinstance(value, Media):
            self._allowance -= len(value.data or b"")
            number = self.images.setdefault(checked(value), len(self.images) + 1)
            return f"[{'Image' if isinstance(value, Image) else 'File'} {number} after this text]"
        if isinstance(value, msgspec.Struct):
            return self._struct(value)
        if pydantic_values.is_pydantic(kind):
            return pydantic_values.dump(value, self._builtins)
        if dataclasses.is_dataclass(kind):
            return _fields(value, (each.name for each in dataclasses.fields(kind)))
        if hasattr(kind, "__attrs_attrs__"):
            return _fields(value, (each.name for each in kind.__attrs_attrs__ if each.name[0] != "_"))
        if isinstance(value, UserString):
            return str(value)
        for base in _BASES:
            if isinstance(value, base):
                return base(value)
        if isinstance(value, bytearray | memoryview):
            return bytes(value)
        if isinstance(value, Mapping):
            return Pairs(value.keys(), value.values())
        if isinstance(value, tuple) and hasattr(kind, "_fields"):
            return Pairs(kind._fields, value)
        if isinstance(value, Iterator | range):
            return self._drain(value)
        if isinstance(value, Sequence | Set | ValuesView):
            return Items(value)
        raise _UnknownKind

    def _struct(self, value: msgspec.Struct) -> Any:
        """msgspec applies the struct's options. It would write an image or an excluded field inside it."""
        value, kept = copy.copy(value), {id(msgspec.UNSET), *map(id, value.__struct_defaults__)}
        for name in value.__struct_fields__:
            if type(each := getattr(value, name)) not in _NATIVE and id(each) not in kept:
                msgspec.structs.force_setattr(value, name, self._builtins(each))
        return msgspec.to_builtins(value, enc_hook=self._builtins)

    def _builtins(self, value: object) -> Any:
        """For a library's serializer, which takes only plain dicts, lists and scalars back."""
        return msgspec.json.decode(encode_json(self._part(value)))

    def _object(self, keys: Iterable[object], values: Iterable[object]) -> dict[str, Any]:
        return dict(zip(self._names(keys), map(self._part, values), strict=True))

    def _names(self, keys: Iterable[object]) -> list[str]:
        """Keys as distinct strings. A repeat gets a number, as in pandas: `id`, `id.1`."""
        names: dict[str, None] = {}
        repeats = Counter[str]()
        for key in keys:
            name = first = self._name(key)
            while name in names:
                repeats[first] += 1
                name = f"{first}.{repeats[first]}"
            names[name] = None
        return list(names)

    def _name(self, key: object) -> str:
        if type(key) is str:
            return key
        if isinstance(key, tuple):
            return ",".join(self._name(part) for part in key)
        text = encode_json(self._part(key))
        return msgspec.json.decode(text, type=str) if text.startswith(b'"') else text.decode()

    @staticmethod
    def _batches(plain: Iterator[object]) -> list[msgspec.Raw]:
        """A list that is encoded in pieces, so that no step holds the GIL for long or takes much memory."""
        return [
            msgspec.Raw(encode_json(batch)[1:-1]) for batch in iter(lambda: list(islice(plain, BATCH)), [])
        ]

    def _drain(self, source: Iterable[object]) -> msgspec.Raw:
        taken: list[object] = []
        try:
            if self._loop and not is_on_loop() and reads_sqlite(source):
                return asyncio.run_coroutine_threadsafe(self.drain_async(source), self._loop).result()
            for item in source:
                if self._allowance <= 0:
                    taken.append(self._stop_reading(source))
                    break
                taken.append(self._counted(item))
        except RecursionError:
            raise
        except Exception as error:
            raise IteratorRaised(error) from None
        return msgspec.Raw(encode_json(taken))

    def _counted(self, item: object) -> msgspec.Raw:
        text = encode_json(self._part(item))
        self._allowance -= len(text) + _ITEM_BYTES
        return msgspec.Raw(text)

    def _stop_reading(self, source: object) -> str:
        name = type(source).__name__
        self.problems.setdefault(f"A value of type {name} was too long to read to its end. Give fewer items.")
        return _UNREAD


async def _as_async(source: Iterable[object]) -> AsyncIterator[object]:
    try:
        for item in source:
            yield item
    except (SystemExit, KeyboardInterrupt) as error:  # In a task, these would end the event loop.
        raise IteratorRaised(error) from None


def _fields(value: object, names: Iterable[str]) -> dict[str, object]:
    return {
        name: each for name in names if (each := getattr(value, name, msgspec.UNSET)) is not msgspec.UNSET
    }


class _UnknownKind(TypeError):
    pass
