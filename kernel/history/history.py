"""An immutable list of messages that grows in constant time."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, overload

from wakeline.kernel.history.token_estimates import message_tokens
from wakeline.kernel.types.messages import Message


class History(Sequence[Message]):
    """Versions share one list and differ in length. Only growing an older version copies."""

    __slots__ = ("_length", "_shared", "_sums", "memo")

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._shared = list(messages)
        self._length = len(self._shared)
        self._sums = [0]
        """The estimated tokens before each message, as far as they were asked for."""
        self.memo: dict[str, Any] = {}
        """What a reader has worked out from some version, and its `bytes`. All versions share it."""

    def plus(self, *messages: Message) -> "History":
        grown = History.__new__(History)
        is_newest = 0 < self._length == len(self._shared)
        grown._shared = self._shared if is_newest else self._shared[: self._length]
        grown._sums = self._sums if is_newest else self._sums[: self._length + 1]
        grown._shared += messages
        grown._length = len(grown._shared)
        grown.memo = self.memo if self._length else {}  # All sessions start from one empty history.
        return grown

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Versions that are made meanwhile are void afterwards. So this one can still grow with no copy."""
        length = len(self._shared)
        try:
            yield
        finally:
            del self._shared[length:], self._sums[length + 1 :]

    def tokens(self, start: int = 0, stop: int | None = None) -> int:
        """An estimate, for a slice of the messages."""
        sums, stop = self._sums, self._length if stop is None else stop
        while len(sums) <= stop:
            sums.append(sums[-1] + message_tokens(self._shared[len(sums) - 1]))
        return sums[stop] - sums[min(start, stop)]

    @property
    def last(self) -> Message | None:
        return self._shared[self._length - 1] if self._length else None

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Message]:
        return islice(self._shared, self._length)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        if isinstance(index, slice):
            return [self._shared[position] for position in range(self._length)[index]]
        return self._shared[range(self._length)[index]]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(list(self))
