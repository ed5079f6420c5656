"""Tools and typed output beside Pydantic's strict JSON mode, on signatures from a grammar of hints."""

import inspect
import json
from collections import Counter
from contextlib import suppress
from random import Random

import jsonschema
import pydantic
import pytest
from pydantic_core import PydanticSerializationError

from tests.workers.tools.hint_grammar import grow, slip
from wakeline import ToolError, tool
from wakeline.kernel.types.mending import mended
from wakeline.workers.agents.output import OutputType

SEEDS, SIGNATURES, CALLS = range(4), 30, 25
REFUSED = object()
RULES = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "format"}
RULES |= {"minLength", "maxLength", "minItems", "maxItems", "description"}


def signature_from(random):
    """A tool, Pydantic's model of its arguments, and a maker of calls."""
    grown = {name: grow(random, random.randint(0, 3)) for name in "abc"[: random.randint(1, 3)]}
    optional = {name for name in grown if random.random() < 0.4}

    def take(**arguments): ...

    take.__signature__ = inspect.Signature(
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=each.hint, **default)
        for name, each in grown.items()
        for default in [{"default": None} if name in optional else {}]
    )
    fields = {name: (each.twin, None if name in optional else ...) for name, each in grown.items()}

    def call(odds):
        sent = [name for name in grown if random.random() > (0.3 if name in optional else odds / 4)]
        extra = {"unknown": 1} if random.random() < odds / 4 else {}
        return {name: grown[name].value(random, odds) for name in sent} | extra

    return tool(take), pydantic.create_model("Arguments", **fields), call


def by_pydantic(model, arguments):
    try:
        made = model.model_validate_json(json.dumps(arguments), strict=True, extra="forbid")
    except pydantic.ValidationError:
        return REFUSED
    return repr([getattr(made, name, None) for name in "abc"])


def by_us(declared, arguments):
    try:
        return repr(list(map(declared._parse(arguments).get, "abc")))
    except ToolError:
        return REFUSED


def rules_in(schema):
    if isinstance(schema, dict):
        own = {(key, each) for key, each in schema.items() if key in RULES}
        return own.union(*map(rules_in, schema.values()))
    return set().union(*map(rules_in, schema)) if isinstance(schema, list) else set()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_tool_takes_and_gets_what_pydantic_would(seed):
    random, seen = Random(seed), Counter()
    for _ in range(SIGNATURES):
        declared, model, call = signature_from(random)
        schema = declared._spec.parameters
        shown = jsonschema.Draft202012Validator(schema)
        assert rules_in(schema) == rules_in(model.model_json_schema())
        for _ in range(CALLS):
            written = call(random.choice([0, 0.2]))
            if random.random() < 0.3:
                written = {name: slip(random, each) for name, each in written.items()}
            arguments = mended(schema, written)
            if "datetime(19" in f"{by_pydantic(model, written)}{by_pydantic(model, arguments)}":
                continue  # Pydantic reads "5" as seconds since 1970, and we do not.

            got = by_us(declared, arguments)

            assert got == by_pydantic(model, arguments), (schema, written)
            assert mended(schema, arguments) is arguments
            assert by_pydantic(model, written) in (REFUSED, got), "what is valid keeps its meaning"
            assert got is REFUSED or shown.is_valid(arguments), (schema, arguments)
            seen["refused" if got is REFUSED else "as written" if arguments is written else "mended"] += 1
    assert min(seen[each] for each in ("refused", "as written", "mended")) > 30, seen


@pytest.mark.parametrize("seed", SEEDS)
def test_an_answer_is_read_as_pydantic_would(seed):
    random, seen = Random(seed), Counter()
    for _ in range(SIGNATURES):
        grown = grow(random, random.randint(0, 3))
        output, adapter = OutputType(list[grown.hint]), pydantic.TypeAdapter(list[grown.twin])
        assert rules_in(output.schema) == rules_in(adapter.json_schema())
        for _ in range(CALLS):
            written = [grown.value(random, random.choice([0, 0.3]))]
            try:
                made = adapter.validate_json(json.dumps(mended(output.schema, written)), strict=True)
            except pydantic.ValidationError:
                seen["refused"] += 1
                with pytest.raises(ValueError, match="does not fit"):
                    output.parse(json.dumps(written))
            else:
                seen["taken"] += 1
                # Pydantic 2.12 cannot write the default None of every type.
                with suppress(PydanticSerializationError):
                    expected = adapter.dump_python(made, mode="json", warnings=False)
                    assert output.parse(json.dumps(written)) == expected
    assert min(seen["refused"], seen["taken"]) > 30, seen
