"""P11: what becomes of each call that is made after a rewind."""

import threading

import pytest

from tests.support.waiting import WAIT_SECONDS, logged, metric, outcome, until_logged
from tests.workers.rewinds.shop import Shop, retried, said
from wakeline import Hook, Message, Text, ToolError, ToolResult, ToolUse, tool
from wakeline.testing import call


@pytest.fixture(params=["write", "idempotent"])
async def shop(request, serve):
    shop = Shop(request.param)
    shop.worker = await serve(shop.agent())
    return shop


async def pay_once(client):
    return await outcome(client, "shop", "pay", session="s")


async def approve_and_finish(client, result, **options):
    await client.approve("s", result.waiting_for[0].id, **options)
    return await (await client.run("s", result.run)).result(WAIT_SECONDS)


async def test_the_same_call_gets_its_recorded_result(client, shop):
    first = await pay_once(client)
    for _ in range(3):
        again = await retried(client)
        assert (again.status, again.text, shop.paid) == ("succeeded", "receipt 1", [1])
    assert again.run != first.run
    assert await said(client) == [
        ("user", "pay"),
        ("assistant", ""),
        ("tool", "receipt 1"),
        ("assistant", "receipt 1"),
    ]
    ran, *served = await logged(client, "s", "tool_executed")
    assert [each.record for each in served] == [ran.call] * 3
    assert len(await logged(client, "s", "tool_started")) == 1
    assert metric(shop.worker, "tool_calls_total", agent="shop", tool="pay", outcome="ok") == 1


@pytest.mark.parametrize(
    "arguments",
    [{"order": "1"}, {"order": 1.0}, {"cents": 100.0, "order": 1}],
    ids=str,
)
async def test_arguments_are_compared_as_the_tool_gets_them(client, shop, arguments):
    await pay_once(client)
    shop.plan = [call("pay", **arguments)]
    assert ((await retried(client)).text, shop.paid) == ("receipt 1", [1])


async def test_each_record_serves_once(client, shop):
    shop.plan = [[call("pay", order=1)] * 2]
    await pay_once(client)
    shop.plan = [call("pay", order=1)] * 3
    waiting = await retried(client)
    assert [text for role, text in await said(client) if role == "tool"] == ["receipt 1", "receipt 2"]
    assert "This would be one more" in waiting.waiting_for[0].reason
    assert shop.paid == [1, 1]


async def test_records_serve_only_the_first_run(client, shop):
    await pay_once(client)
    shop.plan = ["Nothing to do."]
    await retried(client)
    shop.plan = [call("pay", order=1)]
    assert ((await pay_once(client)).text, shop.paid) == ("receipt 2", [1, 1])
    assert ((await retried(client)).text, shop.paid) == ("receipt 2", [1, 1])


async def test_a_retry_of_a_later_run_does_not_get_records_that_had_lapsed(client, shop):
    await pay_once(client)
    shop.plan = ["Nothing to do."]
    await retried(client)
    await pay_once(client)
    shop.plan = [call("pay", order=1)]
    assert ((await retried(client)).text, shop.paid) == ("receipt 2", [1, 1])


async def test_going_back_again_keeps_a_record_that_was_not_used(client, shop):
    await pay_once(client)
    shop.plan = ["Nothing to do."]
    await retried(client)
    await retried(client)
    shop.plan = [call("pay", order=1)]
    assert ((await retried(client)).text, shop.paid) == ("receipt 1", [1])


async def test_a_resume_of_the_first_run_still_has_the_records(client, shop):
    await pay_once(client)
    shop.plan = [object()]
    assert (await retried(client)).status == "failed"
    shop.plan = [call("pay", order=1)]
    assert ((await (await client.resume("s")).result(WAIT_SECONDS)).text, shop.paid) == ("receipt 1", [1])


async def test_another_call_of_the_tool_waits_for_a_person_who_sees_the_earlier_one(client, shop):
    await pay_once(client)
    shop.plan = [call("pay", order=2)]
    waiting = await retried(client)
    [asked] = await client.approvals("s")
    assert (asked.arguments, shop.paid) == ({"order": 2}, [1])
    assert asked.reason == 'Before the session was rewound, this call succeeded: pay {"order":1}.'
    assert ((await approve_and_finish(client, waiting)).text, shop.paid) == ("receipt 2", [1, 2])


async def test_work_goes_on_unasked_once_every_effect_is_claimed(client, shop):
    await pay_once(client)
    shop.plan = [call("pay", order=1), call("pay", order=2)]
    assert ((await retried(client)).status, shop.paid) == ("succeeded", [1, 2])


async def test_a_repeat_of_a_call_that_may_have_run_waits_for_a_person(client, shop):
    shop.faults[1] = OSError()
    await pay_once(client)
    shop.plan = [call("pay", order=1), call("pay", order=2)]
    waiting = await retried(client)
    assert "may have taken effect" in waiting.waiting_for[0].reason
    assert shop.paid == [1]
    assert ((await approve_and_finish(client, waiting)).status, shop.paid) == ("succeeded", [1, 1, 2])


async def test_a_denial_does_not_free_the_next_call(client, shop):
    shop.faults[1] = OSError()
    await pay_once(client)
    shop.plan = [call("pay", order=1), call("pay", order=1, note="again")]
    await client.deny("s", (await retried(client)).waiting_for[0].id)
    await until_logged(client, "s", "approval_requested", 2)
    assert shop.paid == [1]


@pytest.mark.parametrize("before", [[], [2]])
async def test_a_call_that_definitely_failed_runs_again(client, shop, before):
    shop.faults[1], shop.plan = ToolError("Declined."), [call("pay", order=n) for n in (*before, 1)]
    await pay_once(client)
    shop.plan = [call("pay", order=1)]
    assert ((await retried(client)).status, shop.paid) == ("succeeded", [*before, 1])


async def test_the_model_is_told_of_the_effects_that_stand_from_then_on(client, shop):
    await pay_once(client)
    shop.plan = ["Fine."]
    await retried(client)
    await retried(client)
    note, prompt = shop.requests[-1].messages
    assert note.text.endswith("""\n- pay {"order":1}: it succeeded, with the result 'receipt 1'""")
    assert prompt.text == "pay"
    await outcome(client, "shop", "more", session="s")
    assert [each.text for each in shop.requests[-1].messages] == [note.text, "pay", "Fine.", "more"]
    assert [text for _, text in await said(client)] == ["pay", "Fine.", "more", "Fine."]


async def test_read_calls_run_afresh_and_need_no_note(client, serve):
    await serve((shop := Shop("read")).agent())
    await pay_once(client)
    assert ((await retried(client)).text, len(shop.requests[-1].messages)) == ("receipt 2", 3)


async def test_an_approved_call_is_not_asked_about_again_and_counts_as_it_was_edited(client, serve):
    await serve((shop := Shop(approval=True)).agent())
    await approve_and_finish(client, await pay_once(client), arguments={"order": 7})
    assert 'pay {"order":7}' in (await retried(client)).waiting_for[0].reason
    await client.cancel("s")
    await until_logged(client, "s", "run_cancelled")
    shop.plan = [call("pay", order=7)]
    assert ((await retried(client)).text, shop.paid) == ("receipt 1", [7])


async def test_hooks_edit_a_result_once_and_still_check_a_new_call(client, serve):
    class Strict(Hook):
        def before_tool(self, ctx, call):
            return self.block("Never.") if call.arguments["order"] == 2 else None

        def after_tool(self, ctx, call, result):
            return result.text + "!"

    await serve((shop := Shop()).agent(hooks=[Strict()]))
    await pay_once(client)
    assert (await retried(client)).text == "receipt 1!"
    shop.plan = [call("pay", order=2)]
    assert "blocked by Strict" in (await retried(client)).text


async def test_a_success_that_a_hook_has_called_an_error_is_not_run_again(client, serve):
    class Picky(Hook):
        def after_tool(self, ctx, call, result):
            return result.replace(outcome="error")

    await serve((shop := Shop()).agent(hooks=[Picky()]))
    await pay_once(client)
    assert ((await retried(client)).status, shop.paid) == ("waiting", [1])


async def test_a_late_result_is_the_one_that_is_recorded(client, serve):
    release, shop = threading.Event(), Shop()

    @tool(timeout=0.05)
    def wire():
        release.wait(WAIT_SECONDS)
        return "wired"

    shop.plan = [call("wire")]
    await serve(shop.agent(tools=[wire]))
    assert "unknown" in (await pay_once(client)).text
    release.set()
    await until_logged(client, "s", "tool_reported_late")
    assert (await retried(client)).text == "wired"


async def test_the_calls_of_a_supplied_history_count_unless_their_tool_only_reads(client, serve):
    @tool(effect="read")
    def look():
        return "new"

    await serve((shop := Shop()).agent(tools=[look]))
    uses = ToolUse("pay", {"order": 1}, "a"), ToolUse("look", {}, "b")
    results = ToolResult("a", (Text("old receipt"),)), ToolResult("b", (Text("old"),))
    history = [Message("user", (Text("pay"),)), Message("assistant", uses), Message("tool", results)]
    await client.create("s", history=history)
    shop.plan = [[call("pay", order=1), call("look")]]
    await (await client.resume("s", agent="shop")).result(WAIT_SECONDS)
    assert ((await retried(client)).text, shop.paid) == ("old receipt\nnew", [])
    assert "look" not in shop.requests[-1].messages[0].text


async def test_a_failed_call_is_no_free_pass_once_a_second_try_has_succeeded(client, shop):
    shop.faults[1], shop.plan = (
        ToolError("Declined."),
        [call("pay", order=1), call("pay", order=1, note="Again")],
    )
    await pay_once(client)
    assert ((await retried(client)).status, shop.paid) == ("waiting", [1])


async def test_a_call_that_failed_beside_one_that_succeeded_runs_again(client, shop):
    shop.faults[1], shop.plan = ToolError("Declined."), [[call("pay", order=1), call("pay", order=2)]]
    await pay_once(client)
    assert ((await retried(client)).status, shop.paid) == ("succeeded", [2, 1])


@pytest.mark.parametrize(
    ("fault", "edit"),
    [
        (OSError(), lambda result: f"<{result.text}>"),
        (OSError(), lambda result: 1 / 0),
        (ToolError("Declined."), lambda result: result.replace(outcome="ok")),
    ],
    ids=["wraps", "raises", "forgives"],
)
async def test_a_hook_cannot_make_an_outcome_look_certain(client, serve, fault, edit):
    class Edits(Hook):
        def after_tool(self, ctx, call, result):
            return edit(result)

    await serve((shop := Shop("idempotent")).agent(hooks=[Edits()]))
    shop.faults[1] = fault
    await pay_once(client)
    assert (await retried(client)).status == "waiting"


@pytest.mark.parametrize(("agent", "context"), [("other", None), ("shop", {"user": "bob"})])
async def test_another_agent_or_context_gets_no_result_unasked(client, serve, shop, agent, context):
    await serve(shop.agent("other"))
    await pay_once(client)
    await client.rewind("s", at=0)
    waiting = await outcome(client, agent, "pay", session="s", context=context)
    assert "another agent's, or had another context" in waiting.waiting_for[0].reason


async def test_after_a_retry_that_failed_a_person_tells_a_new_request_from_another_try(client, shop):
    await pay_once(client)
    shop.plan = [object()]
    await retried(client)
    await pay_once(client)
    shop.plan = [call("pay", order=1)]
    assert ((await retried(client)).status, shop.paid) == ("waiting", [1])


async def test_the_note_alone_is_nothing_to_answer(client, shop):
    await pay_once(client)
    await client.rewind("s", at=0)
    assert (await (await client.resume("s")).result(WAIT_SECONDS)).failure.kind == "invalid_prompt"
    assert ((await pay_once(client)).text, shop.paid) == ("receipt 1", [1])
