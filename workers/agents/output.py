"""An agent's typed answer: find the JSON in what the model wrote, and check it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.json_values import nests_deeper, storable, storable_text
from wakeline.kernel.types.mending import mended
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.common.logs import log
from wakeline.workers.models.wire.lenient_json import finite_float
from wakeline.workers.tools.converter import Converter, Declared, Mismatch
from wakeline.workers.tools.hints import note_in
from wakeline.workers.tools.json_type import SUPPORTED, converter_for
from wakeline.workers.tools.msgspec_types import MsgspecConverter
from wakeline.workers.tools.schema import Definitions
from wakeline.workers.tools.schema_validation import validation_error

MAX_NESTING = 100

# Some chat templates write the opening tag themselves, so the reply has only the closing one.
_THINKING = re.compile(r"\A\s*<(think|thinking)>.*?(?:</\1>|\Z)|\A.*?^</think>", re.DOTALL | re.MULTILINE)
_FENCED = re.compile(r"```(?:[A-Za-z][\w-]*+(?=\s)|json)?(.*?)```(?=[ \t\r]*$)", re.DOTALL | re.MULTILINE)
_OPENING = re.compile(r"[\[{]")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|[\[\]{}]', re.DOTALL)
_TOO_DEEP = f"The answer nests more than {MAX_NESTING} levels deep."


class OutputType:
    """The type given as an agent's `output=`."""

    def __init__(self, hint: Any) -> None:
        self._declared = Declared(hint, Definitions(), {}, is_closed=False)
        try:
            self._type = converter_for(hint, self._declared)
        except TypeError as error:
            raise SetupError(
                f"`output` is not a type that a model can write: {error}. {SUPPORTED}"
            ) from error
        self.schema = self._schema_by(self._type)

    def has_schema(self, schema: JsonObject) -> bool:
        """Whether a published schema is this type's. In format 1, msgspec wrote all that it could."""
        with suppress(TypeError):
            return schema == self.schema or schema == self._schema_by(MsgspecConverter(self._declared))
        return False

    def parse(self, text: str) -> Any:
        """The answer as plain JSON values, with defaults filled in. A ValueError says what was wrong."""
        text = text.strip()
        with suppress(ValueError):
            return self._check(_decode(text))
        text = _THINKING.sub("", text, count=1).strip()
        if not text:
            raise ValueError("The answer is empty. Reply with the JSON value.")

        answers: list[Any] = []
        problems: list[tuple[int, ValueError]] = []
        for candidate in self._candidates(text):
            try:
                answer = self._check(_decode(candidate))
            except ValueError as problem:
                problems.append((len(candidate), problem))
                continue
            if answers and answer != answers[0]:
                raise ValueError("The answer holds more than one JSON value. Reply with only the final one.")
            answers.append(answer)
        if answers:
            return answers[0]
        # The longest candidate is the likeliest to have been meant as the answer.
        raise max(problems, key=lambda each: each[0])[1]

    def _schema_by(self, converter: Converter) -> JsonObject:
        note = note_in(self._declared.hint)
        return converter.whole_schema | ({"description": note} if note else {})

    def _candidates(self, text: str) -> list[str]:
        if _is_json(text) and (text.startswith('"') or self.schema.get("type") != "string"):
            return [text]
        if self.schema.get("type") == "string":
            # Asked for a string, models often leave the quotes out.
            fence = _FENCED.fullmatch(text)
            quoted = fence[1].strip() if fence else ""
            return [quoted if quoted.startswith('"') and _is_json(quoted) else json.dumps(text)]
        fenced = [inside.strip() for inside in _FENCED.findall(text)]
        return list(filter(_is_json, fenced)) or list(_bracketed(text)) or [text]

    def _check(self, value: Any) -> Any:
        if nests_deeper(value, MAX_NESTING):
            raise ValueError(_TOO_DEEP)
        try:
            converted = self._type.convert(mended(self.schema, storable(value)))
        except Mismatch as mismatch:
            raise ValueError(
                storable_text(f"The answer does not fit the schema: {mismatch}"[:2000])
            ) from None
        except Exception as error:
            log.exception("A validator of the `output` type raised an exception.")
            raise ValueError(f"Checking the answer raised {type(error).__name__}.") from error
        try:
            answer = self._type.to_plain(converted)
        except Exception as error:
            raise ValueError(
                f"The answer cannot be stored: encoding it raised {type(error).__name__}."
            ) from error
        if nests_deeper(answer, MAX_NESTING):
            raise ValueError(_TOO_DEEP)
        return answer


class SchemaOutput(OutputType):
    """Checks an answer by schema alone, for a pinned run whose output type the worker no longer has."""

    def __init__(self, schema: JsonObject) -> None:
        super().__init__(Any)
        self.schema = schema

    def _check(self, value: Any) -> Any:
        if fault := validation_error(self.schema, answer := super()._check(value)):
            raise ValueError(f"The answer does not fit the schema: {fault}")
        return answer


def _decode(text: str) -> Any:
    try:
        # Not strict, as models write line breaks inside strings.
        return json.loads(text, strict=False, parse_float=finite_float, parse_constant=finite_float)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        raise ValueError(f"The answer is not valid JSON: {error}. Reply with only the JSON value.") from None


def _is_json(text: str) -> bool:
    try:
        _decode(text)
    except ValueError:
        return False
    return True


def _bracketed(text: str) -> Iterator[str]:
    """The outermost bracketed spans, so that a part of a broken value is never taken for the answer."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _STRING_OR_BRACKET.finditer(text, opening.start()):
            depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
            if depth == 0:
                end = token.end()
                break
        yield text[opening.start() : end]
