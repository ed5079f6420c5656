"""The arguments of a tool that brings its own JSON Schema."""

from typing import Any

import msgspec

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.logs import log
from wakeline.workers.models.wire.tool_schemas import accepted_schema, is_valid
from wakeline.workers.tools.arguments import Arguments, not_an_argument, refusal
from wakeline.workers.tools.schema import without_properties
from wakeline.workers.tools.schema_validation import can_check_patterns, dangling_reference, validation_error
from wakeline.workers.tools.signature import Signature


class SchemaArguments(Arguments):
    """The function gets the JSON values by keyword. Its hints are not read, but for the context's."""

    def __init__(self, signature: Signature, parameters: Any) -> None:
        self._signature = signature
        # What a `partial` has fixed is not the model's to choose.
        self.schema = without_properties(_checked(signature.label, parameters), signature.fixed)
        self._properties = accepted_schema(self.schema)["properties"]
        self._needed = [name for name, each in signature.parameters.items() if each.default is each.empty]
        for name in self._properties:
            if not signature.takes(name):
                raise SetupError(f"{signature.label} has `{name}` in its schema, but takes no such argument.")
        for name in self._needed:
            if name not in self._properties:
                raise SetupError(f"{signature.label} needs `{name}`. Add it to the schema's `properties`.")
        self._is_trusted = can_check_patterns(self.schema)
        if not self._is_trusted:
            log.warning("%s has a `pattern` that Python cannot read, so none is checked.", signature.label)

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        known, signature = self._properties, self._signature
        # A parameter that the schema does not list is not the model's to set.
        problems = [
            not_an_argument(name, known)
            for name in arguments
            if name not in known and (name in signature.parameters or not signature.takes(name))
        ]
        if not problems and (fault := validation_error(self.schema, arguments, is_trusted=self._is_trusted)):
            problems.append(fault)
        parsed = {
            name: known[name]["default"] for name in self._needed if "default" in known[name]
        } | arguments
        if problems := problems or [f"`{name}` is missing." for name in self._needed if name not in parsed]:
            raise refusal(problems)
        return msgspec.json.decode(msgspec.json.encode(parsed), type=JsonObject)


def _checked(label: str, parameters: Any) -> JsonObject:
    """A copy of the schema, since the definition's hash must hold."""
    try:
        schema = msgspec.json.decode(msgspec.json.encode(parameters), type=JsonObject)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError):
        schema = None
    if schema is None or schema.setdefault("type", "object") != "object" or not is_valid(schema):
        raise SetupError(
            f"{label}: `parameters` must be the valid JSON Schema of an object, as a dict, such as "
            '`{"type": "object", "properties": {"city": {"type": "string"}}}`.'
        )
    if reference := dangling_reference(schema):
        raise SetupError(
            f"{label}: its schema refers to `{reference}`, which is not in it. Add that to `$defs`."
        )
    return schema
