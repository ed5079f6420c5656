"""Put tool calls together from their fragments.

OpenAI gives each call an index, and its id and name once. Others leave the index out, give every call
index 0, leave ids empty, use one id for all calls, or repeat the id and name in each fragment.
"""

from wakeline.kernel.types.messages import JsonObject, ToolUse
from wakeline.workers.models.wire.assembly import PART_OVERHEAD_CHARS, ReplySize, tool_use
from wakeline.workers.models.wire.lenient_json import (
    argument_text,
    as_index,
    as_object,
    as_text,
    decode_arguments,
)

# Each check parses all the arguments so far, so their number is bounded.
MAX_COMPLETENESS_CHECKS = 16


class _Call:
    def __init__(self, index: int | None, call_id: str = "", name: str = "") -> None:
        self.index = index
        self.id = call_id
        self.name = name
        self.pieces: list[str] = []
        self.native: JsonObject = {}
        self.named_again = False
        self._checks = 0

    def is_other_than(self, call_id: str, name: str) -> bool:
        if not name or not self.name:
            return False
        if call_id and self.id and call_id != self.id:
            return True
        rest_of_name = bool(self.id) and not call_id and not self.pieces
        return name != self.name and not rest_of_name

    def is_complete_before(self, arguments: str) -> bool:
        """Whether these arguments open a second object after a complete one."""
        if not (
            self.pieces and self.pieces[-1].rstrip().endswith("}") and arguments.lstrip().startswith("{")
        ):
            return False
        self._checks += 1
        return self._checks <= MAX_COMPLETENESS_CHECKS and decode_arguments("".join(self.pieces)) is not None


class Calls:
    def __init__(self, size: ReplySize) -> None:
        self._size = size
        self._calls: list[_Call] = []
        # The latest call for each index, id, or both; None and "" stand for any.
        self._latest: dict[tuple[int | None, str], _Call] = {}

    def add(self, fragment: JsonObject) -> None:
        function = as_object(fragment.get("function"))
        index, call_id = as_index(fragment.get("index")), as_text(fragment.get("id"))
        name, arguments = as_text(function.get("name")), argument_text(function.get("arguments"))

        call = self._latest.get((index, call_id)) or self._latest.get((index, ""))
        if call is None or call.is_other_than(call_id, name):
            call = self._start(_Call(index))
        elif (name or call.named_again) and call.is_complete_before(arguments):
            # A server that repeats a whole call at the end has not made a second call.
            if call_id and call_id == call.id and arguments == "".join(call.pieces):
                arguments = ""
            else:
                call = self._start(_Call(index, call_id or call.id, call.name))

        self._size.add(len(arguments))
        if name != call.name:
            self._size.add(len(name))
            call.name += name
        if not call.id:
            self._size.add(len(call_id))
            call.id = call_id
        if arguments:
            call.pieces.append(arguments)
        call.named_again = bool(name or call.named_again) and not arguments
        # Gemini's thought signature.
        if extra_content := fragment.get("extra_content"):
            self._size.add_value(extra_content)
            call.native["extra_content"] = extra_content
        for key in ((index, call.id), (index, ""), (None, call.id), (None, "")):
            self._latest[key] = call

    def _start(self, call: _Call) -> _Call:
        self._size.add(PART_OVERHEAD_CHARS + len(call.id) + len(call.name))
        self._calls.append(call)
        return call

    def blocks(self) -> list[ToolUse]:
        named = [call for call in self._calls if call.name.strip()]
        named.sort(key=lambda call: call.index or 0)
        return [tool_use(call.name, call.id, "".join(call.pieces), call.native) for call in named]
