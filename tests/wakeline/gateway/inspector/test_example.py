"""The shop, whose refund a person may edit or deny."""

import runpy
from pathlib import Path

from tests.support.waiting import WAIT_SECONDS, until

EXAMPLE = Path(__file__).parents[4] / "examples/shop.py"


async def test_the_shop_says_what_its_tool_has_paid(serve, client):
    await serve(runpy.run_path(str(EXAMPLE))["shop"])
    runs = [await client.send("shop", "I want a refund.", session=each) for each in ("a", "b")]
    [edited], [denied] = [await until(lambda run=run: client.approvals(run.session)) for run in runs]

    await client.approve("a", edited.call, arguments={"number": 7, "cents": 1200})
    await client.deny("b", denied.call, reason="Already refunded the teapot")

    await until(lambda: client.runs(session="a", status="succeeded"))
    await until(lambda: client.runs(session="b", status="succeeded"))
    said = [(await run.result(WAIT_SECONDS)).text for run in runs]
    assert said == ["I have refunded 12.00 for order 7.", "I may not refund it."]
