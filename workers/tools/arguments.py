"""A tool's arguments: the schema that the model is shown, and the check of what it sends."""

import inspect
from contextlib import suppress
from typing import Any

import msgspec

from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.tools.json_type import SUPPORTED, JsonType, Mismatch
from wakeline.workers.tools.pydantic_types import is_pydantic_constraint
from wakeline.workers.tools.schema import Definitions
from wakeline.workers.tools.signature import Signature

_MAX_PROBLEMS = 10


class Arguments:
    """`descriptions` are by parameter name. `defaults` holds the values of the optional parameters."""

    def __init__(self, signature: Signature, descriptions: dict[str, str]) -> None:
        if signature.takes_any_keyword:
            raise SetupError(
                f"{signature.label} takes `**kwargs`, which no schema can describe. "
                "Name each argument, or take a dict."
            )
        definitions = Definitions()
        parameters = signature.parameters
        self._types = {name: _type_of(each, signature, definitions) for name, each in parameters.items()}
        self.defaults = {
            name: each.default for name, each in parameters.items() if each.default is not each.empty
        }
        self._required = [name for name in parameters if name not in self.defaults]
        self.schema = definitions.compact(
            {
                "type": "object",
                "properties": {name: self._property(name, descriptions.get(name)) for name in parameters},
                "required": self._required,
                "additionalProperties": False,
            }
        )

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        """Raises a ToolError that lists all problems, so that one more try is enough."""
        parsed = {}
        problems = [f"`{name}` is missing." for name in self._required if name not in arguments]
        for name, value in arguments.items():
            json_type = self._types.get(name)
            if json_type is None:
                known = ", ".join(self._types) or "none"
                problems.append(f"`{name[:80]}` is not an argument of this tool, which takes {known}.")
                continue
            try:
                json_type.refuse_unknown_fields(value)
                parsed[name] = json_type.convert(value)
            except Mismatch as mismatch:
                problems.append(f"`{name}`: {str(mismatch)[:1000].replace('at `$', f'at `{name}')}.")
        if problems:
            raise ToolError(
                f"Invalid arguments, so the tool did not run. {' '.join(problems[:_MAX_PROBLEMS])}"
            )
        return parsed

    def _property(self, name: str, description: str | None) -> JsonObject:
        schema = dict(self._types[name].schema)
        if description:
            schema["description"] = description
        with suppress(TypeError):  # A default that JSON cannot hold still works; it is just not shown.
            # Sets are sorted, as every process must arrive at the same definition.
            default = msgspec.json.decode(msgspec.json.encode(self.defaults.get(name), order="deterministic"))
            if default is not None:
                schema["default"] = default
        return schema


def _type_of(parameter: inspect.Parameter, signature: Signature, definitions: Definitions) -> JsonType:
    where = f"{signature.label}: `{parameter.name}`"
    if is_pydantic_constraint(parameter.default) and type(parameter.default).__name__ == "FieldInfo":
        raise SetupError(f"{where} has `Field(...)` as its default. Write `Annotated[TYPE, Field(...)]`.")
    try:
        return JsonType(signature.hint_of(parameter), definitions)
    except TypeError as error:
        raise SetupError(
            f"{where} has a type that a model cannot send: {error}. {SUPPORTED} "
            "Services reach a tool through `ctx.deps`."
        ) from error
