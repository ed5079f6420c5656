"""A client's `reply_to`, which gives it the same durable notices as a publisher gets."""

import json

from tests.support.models import calling, echo
from tests.support.waiting import entries, outcome
from wakeline import Agent, ToolContext, tool
from wakeline.testing import call


async def test_each_way_to_start_a_run_gets_one_notice_however_often_it_is_sent(
    serve, client, raw, namespace
):
    sent = [await client.send("a", "x", session="s", key="k", reply_to="crm") for _ in range(2)][:1]
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "x", session="s", key="k", reply_to="crm")
    await outcome(client, "a", "x", session="s", key="k", reply_to="crm")
    sent.append(await client.resume("s", reply_to="crm"))
    sent.append(await client.try_variants("a", "y", variants=[{}], session="s", reply_to="crm"))

    notices = await entries(raw, f"{namespace}:results:crm", 3)

    assert (
        [each["prompt"] for each in notices]
        == [each["run"] for each in notices]
        == [each.id for each in sent]
    )
    assert [each["status"] for each in notices] == ["succeeded", "succeeded", "waiting"]
    assert (notices[0]["key"], notices[0]["text"]) == ("k", "x")
    assert not await raw.exists(f"{namespace}:results")


async def test_a_notice_says_which_signal_is_awaited_and_a_delete_removes_it(serve, client, raw, namespace):
    @tool
    def charge(ctx: ToolContext):
        return ctx.wait_for("paid")

    await serve(Agent("a", model=calling(call("charge")), tools=[charge]))
    await client.send("a", "x", session="s", reply_to="crm")
    [waiting] = await entries(raw, stream := f"{namespace}:results:crm", 1)
    [wait] = json.loads(waiting["calls"])
    assert (wait["kind"], wait["name"], "until" in wait) == ("signal", "paid", True)

    await client.delete("s")

    [last] = await entries(raw, stream, 1)
    assert (last["status"], last["deleted"]) == ("cancelled", "1")
