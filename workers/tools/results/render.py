"""Turns whatever a tool returned into blocks that can be stored and sent to a model."""

from collections.abc import AsyncIterator, Callable

from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import Content, File, Image, Media, Text
from wakeline.workers.models.wire.lenient_json import encode_json
from wakeline.workers.tools.results.values import IteratorRaised, JsonWriter, checked, encode_if_plain

_NOTHING = Text("The tool ran and returned nothing.")


class Rendered:
    """One call's whole result. `problems` say, for the tool's author, what `content` lacks."""

    def __init__(self, limit_bytes: int, is_cancelled: Callable[[], bool] = bool) -> None:
        self.content: tuple[Content, ...] = ()
        self._writer = JsonWriter(limit_bytes, is_cancelled)
        self.problems = self._writer.problems

    def read(self, value: object, *, may_raise: bool = False) -> "Rendered":
        """An iterator's code is part of the tool, so with `may_raise` its exception is passed on."""
        try:
            self.content = self._blocks(value)
        except (Exception, IteratorRaised) as error:
            cause = error.error if isinstance(error, IteratorRaised) else error
            if may_raise and cause is not error:
                raise cause from cause.__cause__
            self.content = (Text(f"The tool did run, but its result {self._writer.omit(value, cause)}"),)
        return self

    async def read_async(self, value: object, *, may_raise: bool = False) -> "Rendered":
        """Like `read`, for a value that was made on the event loop."""
        if may_raise and isinstance(value, AsyncIterator):
            return self.read(await self._writer.drain_async(value))
        return await self._writer.beside_loop(lambda each: self.read(each, may_raise=may_raise), value)

    def _blocks(self, value: object) -> tuple[Content, ...]:
        if value is None:
            return (_NOTHING,)
        if isinstance(value, list | tuple) and not {Text, Image, File}.isdisjoint(map(type, value)):
            return tuple(block for each in value for block in self._blocks_of_one(each))
        return self._blocks_of_one(value)

    def _blocks_of_one(self, value: object) -> tuple[Content, ...]:
        if isinstance(value, Media):
            return (checked(value),)
        if isinstance(value, Text):
            value = value.text
        if isinstance(value, str):
            return (Text(storable_text(str.__str__(value))),)
        text = encode_if_plain(value) or encode_json(self._writer.convert(value))
        images, self._writer.images = self._writer.images, {}
        return (Text(text.decode()), *images)
