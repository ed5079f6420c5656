from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

import jsonschema
import pydantic
import pytest

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.agents.output import OutputType


@dataclass
class City:
    name: str
    size: int = 0


class Trip(pydantic.BaseModel):
    day: date = pydantic.Field(alias="on")
    stops: list[City]


OSLO = '{"name": "Oslo"}'


@pytest.mark.parametrize(
    "text",
    [
        OSLO,
        f"```json\n{OSLO}\n```",
        f"```JSON\r\n{OSLO}\r\n```\r\nDone.",
        f"```{OSLO}```",
        f"```json\n{OSLO}",
        f'<think>Maybe {{"name": "Rome"}}?</think>\n{OSLO}',
        f'Maybe {{"name": "Rome"}}?\n</think>\n{OSLO}',
        f"Here's the city [1], in the form {{name}}: {OSLO}. Enjoy!",
        f'Not {{"name": "Rome"}}, but:\n```\n{OSLO}\n```',
        f"{OSLO}\nAgain: {OSLO}",
        '{"name": "Oslo", "remark": "nice"}',
    ],
)
def test_what_models_write(text):
    assert OutputType(City).parse(text) == {"name": "Oslo", "size": 0}


@pytest.mark.parametrize(
    ("hint", "text", "answer"),
    [
        (int, "```\n42\n```", 42),
        (bool, "```true```", True),
        (City | None, "null", None),
        (str, '"a"', "a"),
        (str, "42", "42"),
        (Literal["yes", "no"], "<think>hm</think> yes", "yes"),
        (Literal["yes", "no"], '```json\n"yes"\n```', "yes"),
        (list[str], 'So: ["a ] ``` </think>", "b\nc", "\\ud800"]', ["a ] ``` </think>", "b\nc", "\ufffd"]),
        (Trip, '{"on": "2024-01-02", "stops": []}', {"on": "2024-01-02", "stops": []}),
        (Trip | int, '{"on": "2024-01-02", "stops": []}', {"on": "2024-01-02", "stops": []}),
    ],
)
def test_answers_are_plain_values_that_fit_the_schema(hint, text, answer):
    output = OutputType(hint)
    assert output.parse(text) == answer
    jsonschema.validate(answer, output.schema)


@pytest.mark.parametrize(
    ("hint", "text", "message"),
    [
        (City, " ", "empty"),
        (City, f"<think>{OSLO}", "empty"),
        (City, "Oslo", "not valid JSON"),
        (City, 'See [1]: {"name": 5}', "name: Input should be a valid string"),
        (City, f'{{"near": {OSLO}, "name": "Ber', "not valid JSON"),
        (City, f"[{OSLO}]", "should be an object"),
        (City, f'{OSLO} or {{"name": "Rome"}}', "more than one"),
        (Trip, '{"stops": []}', "on: Field required"),
        (float | None, "NaN", "not valid JSON"),
        (float | None, "1e999", "not valid JSON"),
        pytest.param(Any, "[" * 101 + "]" * 101, "nests more than 100", id="deep"),
        pytest.param(Any, "[" * 100_000, "nests more than 100", id="deeper than the stack"),
    ],
)
def test_the_model_is_told_what_was_wrong(hint, text, message):
    with pytest.raises(ValueError, match=message):
        OutputType(hint).parse(text)


def test_nesting_up_to_the_limit():
    text = "[" * 100 + "]" * 100
    assert str(OutputType(Any).parse(text)) == text


@pytest.mark.parametrize("hint", [Callable[[], int], City("Oslo"), {"type": "object"}, "City"])
def test_what_is_no_json_type_is_refused(hint):
    with pytest.raises(SetupError, match="`output`"):
        OutputType(hint)
