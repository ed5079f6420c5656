"""Tools and typed output that were written for the release."""

import json
import re

import jsonschema
import pytest

from tests.compatibility import typed_app
from tests.compatibility.released import CURRENT, released
from tests.support.waiting import WAIT_SECONDS, until
from wakeline import Client
from wakeline.workers.agents.output import OutputType

APP = "tests.compatibility.typed_app"


@pytest.fixture(scope="module")
def then_and_now():
    return list(zip(*(json.loads(code.run(APP)) for code in (released(), CURRENT)), strict=True))


def alike(got):
    """Pydantic has its own class for a time zone, and writes hours where msgspec writes seconds."""
    return got and re.sub(r"tzinfo=.*", "tzinfo", got).replace("7200S", "2H")


def test_a_tool_gets_what_it_got_and_its_schema_allows_what_it_did(then_and_now):
    for then, now in then_and_now:
        old, new = (jsonschema.Draft202012Validator(each["schema"]) for each in (then, now))
        for value, was, got in zip(typed_app.VALUES, then["got"], now["got"], strict=True):
            is_unknown_to_a_model = was and "Cat" in then["hint"] and isinstance(value, dict) and value
            if is_unknown_to_a_model:
                assert got is None, value
            elif was:
                assert alike(got) == alike(was), (then["hint"], value)
                assert new.is_valid({"value": value}) >= old.is_valid({"value": value}), (then["hint"], value)


def test_an_output_type_gives_what_it_gave_and_knows_its_released_schema(then_and_now):
    for hint, (then, now) in zip(typed_app.HINTS, then_and_now, strict=True):
        for was, got in zip(then["answers"], now["answers"], strict=True):
            assert was is None or alike(got) == alike(was), hint
        assert OutputType(hint).has_schema(then["output_schema"]), hint
    assert not OutputType(typed_app.Line).has_schema(OutputType(typed_app.Order).schema)


async def test_a_run_that_the_release_parked_ends_with_its_types(real_url, namespace, tmp_path):
    command = ("wakeline", "worker", f"{APP}:agents", "--url", real_url, "--namespace", namespace)
    with released().start(*command, log=tmp_path / "old.log") as old:
        await old.until_says("Ready")
        async with Client(real_url, namespace=namespace) as client:
            run = await client.send("orders", "Order one.", session="s")
            [wait] = (await run.result(WAIT_SECONDS)).waiting_for
            await old.stop()
            with CURRENT.start(*command, log=tmp_path / "new.log") as new:
                await new.until_says("Ready")
                await until(lambda: client.approve("s", wait.call))
                result = await run.result(WAIT_SECONDS)

            placed = (await client.transcript("s"))[2].text

    assert placed == "(Order(due=datetime.date(2026, 1, 1), lines=[], gift=None, speed='slow'), 1)"
    lines = [{"price": "1.10", "size": "small"}]
    assert result.output == {"due": "2026-01-02", "lines": lines, "gift": None, "speed": "slow"}
