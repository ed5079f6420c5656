"""What is approved is what runs, and the log keeps what the model wrote."""

import pytest

from tests.support.models import calling
from tests.support.waiting import logged, outcome
from wakeline import Agent, Hook, Text, ToolUse, tool
from wakeline.testing import ScriptedModel, call

WRITTEN = {"cents": "5", "notify": "false", "tags": '["x"]', "currency": None}
MENDED = {"cents": 5, "notify": False, "tags": ["x"]}


def pay(cents: int, notify: bool, tags: list[str], currency: str = "EUR"):
    return repr((cents, notify, tags, currency))


class Watch(Hook):
    def __init__(self, edits_reply):
        self.seen, self._edits_reply = [], edits_reply

    def after_model(self, ctx, reply):
        calls = [each.arguments for each in reply.blocks if isinstance(each, ToolUse)]
        self.seen += calls
        return reply.replace(blocks=(Text("Paying."), *reply.blocks)) if calls and self._edits_reply else None

    def before_tool(self, ctx, call):
        self.seen.append(call.arguments)

    def after_tool(self, ctx, call, result):
        self.seen.append(call.arguments)


@pytest.mark.parametrize("edits_reply", [False, True])
async def test_hooks_the_approver_and_the_tool_get_the_same_mended_call(serve, client, edits_reply):
    watch, model = Watch(edits_reply), calling(call("pay", **WRITTEN))
    await serve(Agent("a", model=model, tools=[tool(pay, approval=True)], hooks=[watch]))

    sent = await client.send("a", "go", session="s")
    await sent.result(30)
    (approval,) = await client.approvals()
    await client.approve("s", approval.call)

    assert (await sent.result(30)).text == "(5, False, ['x'], 'EUR')"
    assert repr([approval.arguments, *watch.seen]) == repr([MENDED] * 5)
    assert (await logged(client, "s", "assistant_message"))[0].blocks[-1].arguments == WRITTEN


async def test_a_slip_costs_no_model_call_with_no_hooks_either(serve, client):
    await serve(Agent("a", model=calling(call("pay", **WRITTEN)), tools=[pay]))

    assert (await outcome(client, "a", "go")).text == "(5, False, ['x'], 'EUR')"


async def test_an_answers_slips_are_mended_too(serve, client):
    await serve(Agent("a", model=ScriptedModel(['{"a": "5", "b": 7.0}']), output=dict[str, int]))

    assert repr((await outcome(client, "a", "go")).output) == repr({"a": 5, "b": 7})
