"""A tool's arguments: the schema that the model is shown, and the check of what it sends."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, TypedDict

import msgspec

from wakeline.kernel.run.call_results import INVALID_ARGUMENTS
from wakeline.kernel.types.errors import SetupError, ToolError
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.tools.converter import MAX_PROBLEMS, Declared, Mismatch
from wakeline.workers.tools.hints import is_rule, note_in, notes_in
from wakeline.workers.tools.json_type import SUPPORTED, converter_for
from wakeline.workers.tools.schema import Definitions
from wakeline.workers.tools.signature import Signature


class Arguments(ABC):
    schema: JsonObject
    aliases: Mapping[str, str] = {}
    """The name that a model gives, for each parameter."""

    @abstractmethod
    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        """New objects, by parameter. A ToolError lists all problems, so that one more try is enough."""


def refusal(problems: list[str]) -> ToolError:
    return ToolError(f"{INVALID_ARGUMENTS} {' '.join(problems[:MAX_PROBLEMS])}")


def not_an_argument(name: str, known: JsonObject) -> str:
    return f"`{name[:80]}` is not an argument of this tool, which takes {', '.join(known) or 'none'}."


class HintedArguments(Arguments):
    """Those of a function's signature. `descriptions` are by parameter name."""

    def __init__(self, signature: Signature, descriptions: dict[str, str]) -> None:
        if signature.takes_any_keyword:
            raise SetupError(
                f"{signature.label} takes `**kwargs`, which no schema can describe. Name each argument, "
                "or use `Tool.from_schema`. If a decorator does this, give it `functools.wraps`."
            )
        definitions = Definitions()
        self._parameters: dict[str, _Parameter] = {}
        for name, declared in signature.parameters.items():
            each = _Parameter(declared, descriptions.get(name), signature, definitions)
            if self._parameters.setdefault(each.key, each) is not each:
                raise SetupError(f"{signature.label} has two arguments with the alias `{each.key}`.")
        self.aliases = dict(zip(signature.parameters, self._parameters, strict=True))
        self._properties = {key: each.schema for key, each in self._parameters.items()}
        self.schema = definitions.compact(
            {
                "type": "object",
                "properties": self._properties,
                "required": [key for key, each in self._parameters.items() if each.is_required],
                "additionalProperties": False,
            }
        )

    def parse(self, arguments: JsonObject) -> dict[str, Any]:
        problems = [
            not_an_argument(key, self._properties) for key in arguments if key not in self._parameters
        ]
        parsed: dict[str, Any] = {}
        for key, parameter in self._parameters.items():
            try:
                parsed |= parameter.parse({key: arguments[key]} if key in arguments else {})
            except Mismatch as mismatch:
                problems.append(f"{str(mismatch)[:1000]}.")
        if problems:
            raise refusal(problems)
        return parsed


class _Parameter:
    """It is read as the one field of a record, since only there does a `Field` have an alias or a default."""

    def __init__(
        self, declared: inspect.Parameter, documented: str | None, of: Signature, definitions: Definitions
    ) -> None:
        name, default, hint = declared.name, declared.default, of.hint_of(declared)
        if type(default).__name__ == "FieldInfo" or isinstance(default, msgspec.Meta):
            hint, default = Annotated[hint, default], declared.empty
        fields = list(filter(_is_field, notes_in(hint)))
        if any(each.default_factory_takes_validated_data for each in fields):
            raise SetupError(
                f"{of.label}: the default of `{name}` cannot read other arguments. Set it in the function."
            )
        if fields and default is not declared.empty:
            hint = Annotated[hint, type(fields[0])(default=default)]
        record = TypedDict("Arguments", {name: hint}, total=default is declared.empty)  # type: ignore[literal-required]
        try:
            self._converter = converter_for(hint, Declared(record, definitions, of.scope, is_closed=True))
        except TypeError as error:
            raise SetupError(
                f"{of.label}: `{name}` has a type that a model cannot send: {error}. {SUPPORTED} "
                "Services reach a tool through `ctx.deps`."
            ) from error
        schema = definitions.followed(self._converter.schema)
        self._has_field, self.is_required = bool(fields), bool(schema.get("required"))
        if not schema["properties"]:
            raise SetupError(
                f"{of.label}: `{name}` is hidden from the model. Give its value with a `partial`."
            )
        ((self.key, own),) = schema["properties"].items()
        self.schema = dict(own)
        shown = self.schema.pop("default", None if default is declared.empty else _shown(default))
        if texts := dict.fromkeys(filter(None, (documented, own.get("description"), note_in(hint)))):
            self.schema["description"] = " ".join(texts)
        if shown is not None:
            self.schema["default"] = shown

    def parse(self, given: JsonObject) -> dict[str, Any]:
        if not given and self.is_required:
            raise Mismatch(f"`{self.key}` is missing")
        try:
            # Python fills in a plain default itself.
            return self._converter.convert(given) if given or self._has_field else {}
        except Mismatch as mismatch:
            problem = str(mismatch).removeprefix(f"{self.key}: ").removesuffix(f" - at `$.{self.key}`")
            raise Mismatch(f"`{self.key}`: {problem.replace('at `$.', 'at `')}") from None


def _is_field(value: object) -> bool:
    return is_rule(value) and hasattr(value, "validation_alias")


def _shown(default: Any) -> Any:
    """A default that JSON cannot hold still works; it is just not shown."""
    with suppress(TypeError, ValueError):
        # Sets are sorted, as every process must arrive at the same definition.
        return msgspec.json.decode(msgspec.json.encode(default, enc_hook=_jsonable, order="deterministic"))
    return None


def _jsonable(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    return to_jsonable_python(value)
