import json

import openai
import pytest

from tests.support.models import calling
from tests.support.waiting import logged, until, until_logged
from tests.wakeline.gateway.completions.chats import (
    PICK,
    Conversation,
    Shop,
    both_ways,
    complete,
    result,
    say,
    user,
    with_and_without_a_session,
)
from tests.wakeline.gateway.timed_agents import charge, nap, using
from wakeline import Agent, ask_user, tool
from wakeline.testing import FunctionModel, ScriptedModel, call


@both_ways
@with_and_without_a_session
async def test_the_client_runs_its_own_tools_and_the_run_goes_on(serve, sdk, client, session, stream):
    paid = []

    @tool
    async def pay():
        paid.append(1)
        return "paid"

    model = calling(call("pay"), call("pick", kind="a"), call("pick", kind="b"))
    await serve(Agent("a", model=model, tools=[pay]))
    chat = Conversation(sdk, session, tools=[PICK], stream=stream)

    first, second = (await chat.send("go")).tool_calls
    asked = chat.last

    assert asked.choices[0].finish_reason == "tool_calls"
    assert [json.loads(each.function.arguments) for each in (first, second)] == [{"kind": "a"}, {"kind": "b"}]
    assert (await chat.send(result(second, "B"), result(first, "A"))).content == "paid\nA\nB"
    assert (await chat.resend()).content == "paid\nA\nB"
    assert (paid, len(await client.runs()), chat.last.id != asked.id) == ([1], 1, True)


async def test_calls_come_one_at_a_time_and_a_new_message_denies_those_left(serve, sdk, client):
    script = [[call("pick", n=1), call("pick", n=2)], "Fine."]
    await serve(Agent("a", model=ScriptedModel(script)))
    chat = Conversation(sdk, "s", tools=[PICK], parallel_tool_calls=False)

    [first] = (await chat.send("go")).tool_calls
    [second] = (await chat.send(result(first, "one"))).tool_calls

    assert (json.loads(second.function.arguments), (await chat.send("Never mind.")).content) == (
        {"n": 2},
        "Fine.",
    )
    assert [each.decision for each in await logged(client, "s", "approval_decided")] == ["answer", "deny"]


async def test_results_of_calls_from_elsewhere_are_part_of_the_history(serve, sdk):
    await serve(Agent("a", model=FunctionModel(lambda r: f"{r.messages[-1].text} {len(r.tools)}")))
    made = {"id": "c1", "type": "function", "function": {"name": "pick", "arguments": "{}"}}
    answered = {"role": "tool", "tool_call_id": "c1", "content": "blue"}
    messages = [user("go"), {"role": "assistant", "tool_calls": [made]}, answered]

    assert await say(sdk, messages, tools=[PICK]) == "blue 1"
    assert await say(sdk, messages, tools=[PICK], tool_choice="none") == "blue 0"
    with pytest.raises(openai.BadRequestError, match="answers no call"):
        await say(sdk, messages, "s")


@both_ways
@with_and_without_a_session
async def test_an_approval_is_shown_and_no_message_gives_it(serve, sdk, client, session, stream):
    shop = Shop(approval=True)
    await serve(shop.agent)
    chat = Conversation(sdk, session, stream=stream)

    shown = await chat.send("pay")
    [waiting] = await client.approvals()
    footer = "" if session else f"\n\n(Session {waiting.session})"

    assert (shown.content, shown.tool_calls) == (
        f'Waiting for approval of `pay` with `{{"cents":5}}`.{footer}',
        None,
    )
    assert "Your message is stored" in (await chat.send("yes")).content
    assert "Your message is stored" in (await chat.resend()).content
    with pytest.raises(openai.BadRequestError, match="answers no call"):
        await say(sdk, [{"role": "tool", "tool_call_id": waiting.call, "content": "ok"}], waiting.session)
    assert (await client.approvals(), shop.payments) == ([waiting], 0)

    await client.approve(waiting.session, waiting.call)
    await until_logged(client, waiting.session, "run_succeeded")

    assert (await chat.send("Done?")).content == "Done?"
    said = [each.blocks[0].text for each in await logged(client, waiting.session, "user_message")]
    assert (said, shop.payments) == (["pay", "yes", "Done?"], 1)


async def test_a_program_learns_what_waits_and_gets_the_rest_by_asking_again(serve, sdk, client):
    shop = Shop(approval=True)
    await serve(shop.agent, Agent("typed", model=shop.model, tools=[shop.pay], output=int))

    [waiting] = (await complete(sdk, "pay", "s")).waiting_for
    await client.approve("s", waiting["id"])

    assert (await say(sdk, "pay", "s"), shop.payments) == ("Paid.", 1)
    typed = await complete(sdk, "pay", "t", model="typed", response_format={"type": "json_object"})
    assert typed.choices[0].message.content is None
    assert typed.choices[0].message.refusal.startswith("Waiting for approval")


@with_and_without_a_session
async def test_a_message_answers_one_question_however_often_it_is_sent(serve, sdk, client, session):
    script = [call("ask_user", question="Sure?"), call("ask_user", question="Sure?"), "Done."]
    await serve(Agent("a", model=ScriptedModel(script), tools=[ask_user]))
    chat = Conversation(sdk, session, store=True)

    assert (await chat.send("go")).content.startswith("Sure?")
    assert (await chat.send("yes")).content.startswith("Sure?")
    assert (await chat.resend()).content.startswith("Sure?")
    assert (await chat.send("yes")).content == (await chat.resend()).content == "Done."

    [only] = await client.sessions()
    assert [each.text for each in await client.transcript(only.session) if each.role != "assistant"] == [
        *("go", "yes", "yes")
    ]


async def test_a_resend_gets_the_rest_of_a_run_whose_question_was_answered_elsewhere(serve, sdk, client):
    await serve(Agent("a", model=calling(call("ask_user", question="Which?")), tools=[ask_user]))
    chat = Conversation(sdk, "s")
    await chat.send("go")

    await client.answer("s", chat.last.waiting_for[0]["id"], "The blue one.")
    await until_logged(client, "s", "run_succeeded")

    assert (await chat.resend()).content == "The blue one."
    assert len(await logged(client, "s", "user_message")) == 1


async def test_a_message_does_not_answer_a_question_that_its_user_has_not_seen(serve, sdk, client):
    script = [call("pay", cents=5), call("ask_user", question="Another?"), "Done."]
    tools = [Shop(approval=True).pay, ask_user]
    await serve(Agent("a", model=ScriptedModel(script), tools=tools))
    chat = Conversation(sdk, "s")
    await chat.send("go")
    await client.approve("s", chat.last.waiting_for[0]["id"])
    await until_logged(client, "s", "run_waiting", 2)

    assert (await chat.send("yes")).content.endswith("Another?")
    assert (await chat.send("no")).content == "Done."
    assert [each.text for each in await client.transcript("s")][-3:] == ["no", "yes", "Done."]


async def test_a_message_ends_a_sleep_and_waits_behind_a_signal(serve, sdk, client):
    await serve(using(nap), using(charge, name="b"))

    assert (await say(sdk, "go", "s")).startswith("Waiting until 20")
    assert await say(sdk, "Wake up.", "s") == "Wake up."
    assert await say(sdk, "go", "t", model="b") == "Waiting for the signal `paid`."
    assert "Your message is stored" in await say(sdk, "Well?", "t", model="b")

    await client.signal("t", "paid")
    await until(lambda: logged(client, "t", "run_succeeded"))
    assert await say(sdk, "Well?", "t", model="b", headers={"x-stainless-retry-count": "1"}) == "Well?"
