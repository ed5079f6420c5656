"""No refusal ends a session for good, whatever its words."""

import json
from dataclasses import dataclass

import pytest

from tests.support.mock_provider import PROTOCOLS, Answer, Call, HttpError, MockProvider, Raw
from tests.support.waiting import logged, outcome
from tests.workers.agents.test_compaction import history
from wakeline import Agent, Budget, Compaction, Fallback, Image, Skill, Speculation, State, Transition, tool
from wakeline.admin.model_calls import model_call
from wakeline.testing import FunctionModel

OPAQUE = HttpError(400, "Something is amiss.")
each_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def provider():
    with MockProvider() as provider:
        yield provider


@tool(effect="read")
async def look():
    return "seen"


def picture(number):
    return Image(b"picture %03d " % number * 100, "image/png")


def is_summary(seen):
    return "summarise" in seen.instructions


def size(seen):
    return len(json.dumps(seen.body))


async def suspects(client, session="s"):
    return [each.suspect for each in await logged(client, session, "repair_tried")]


def thinking_then_looking(seen):
    return (
        Answer("Done.", thinking="So.")
        if seen.follows_results
        else Answer(calls=[Call("look")], thinking="Hm.")
    )


CHANGES = {
    "an instructions function": lambda model: [
        Agent("a", model=model, tools=[look], instructions=lambda ctx: ctx.run)
    ],
    "cot": lambda model: [Agent("a", model=model, tools=[look], strategy="cot")],
    "compaction": lambda model: [Agent("a", model=model, tools=[look], compaction=Compaction(at_tokens=350))],
    "a state change": lambda model: [
        Agent(
            "a",
            model=model,
            tools=[look],
            states=[
                State("one", transitions=[Transition("two", guard=lambda ctx, messages: len(messages) > 2)]),
                State("two", instructions="Be brief."),
            ],
        )
    ],
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("knows_the_beta", [True, False])
async def test_claude_goes_on_after_a_change_to_what_its_thinking_is_bound_to(
    serve, client, provider, change, knows_the_beta
):
    def script(seen):
        if "anthropic-beta" in seen.headers and not knows_the_beta:
            return HttpError(400, "invalid beta flag")
        return (
            Answer(f"Notes {len(provider.requests)}.", thinking="Hm.")
            if not seen.tools or "Do not answer yet" in seen.prompts[-1]
            else thinking_then_looking(seen)
        )

    provider.script, provider.binds_thinking = script, True
    await serve(*CHANGES[change](provider.model("anthropic")))
    results = [
        await outcome(client, "a", f"Turn {number}" + " word" * 30, session="s") for number in range(7)
    ]

    assert [each.text for each in results] == ["Done."] * 7
    if knows_the_beta:
        assert await suspects(client) == ["thinking_check"]
    else:
        assert set(await suspects(client)) >= {"thinking_check", "native"}


async def test_claude_goes_on_after_a_handoff_other_client_tools_and_a_deploy(serve, client, provider):
    provider.binds_thinking = True
    provider.script = [
        Answer(calls=[Call("transfer_to_b")], thinking="Hm."),
        *[Answer("Done.", thinking="So.")] * 3,
    ]
    second = Agent("b", model=provider.model("anthropic"), instructions="You are b.")
    worker = await serve(Agent("a", model=provider.model("anthropic"), handoffs=[second]), second)
    results = [await outcome(client, "a", "Go", session="s")]
    results.append(await outcome(client, "b", "More", session="s", client_tools=[{"name": "pick"}]))
    await worker.__aexit__()
    await serve(Agent("b", model=provider.model("anthropic"), instructions="You are new."))
    results.append(await outcome(client, "b", "Again", session="s"))

    assert [each.text for each in results] == ["Done."] * 3


@each_protocol
@pytest.mark.parametrize(
    "refusal",
    [
        OPAQUE,
        HttpError(413, "<html>"),
        HttpError(422, "Die Eingabe ist zu groß."),
        HttpError(400, "Prompt too long"),
        HttpError(400, "Invalid request: Your request exceeded model token limit: 262144"),
        HttpError(500, "the input length exceeds the context length"),
    ],
    ids=lambda each: each.message[:20],
)
async def test_a_history_that_is_too_long_is_compacted_in_any_words(
    serve, client, provider, protocol, refusal
):
    provider.script = lambda seen: refusal if size(seen) > 6000 else "Short." if is_summary(seen) else "Done."
    await client.create("s", history=history(12))
    await serve(Agent("a", model=provider.model(protocol)))

    assert (await outcome(client, "a", "Hello", session="s")).text == "Done."
    asked = len(provider.requests)
    assert (await outcome(client, "a", "Again", session="s")).text == "Done."
    assert (len(await logged(client, "s", "context_compacted")), len(provider.requests)) == (1, asked + 1)


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [(OPAQUE, "provider_permanent"), (HttpError(400, "prompt is too long"), "compaction")],
)
async def test_a_bad_deploy_leaves_the_history_as_it_was(serve, client, provider, refusal, kind):
    provider.script = lambda seen: refusal if "bad" in seen.instructions else Answer("Fine.", thinking="Hm.")
    await client.create("s", history=history(8))
    model = provider.model("anthropic")
    good = await serve(Agent("a", model=model, temperature=0.5))
    await outcome(client, "a", ["Look", picture(1)], session="s")
    before = provider.requests[-1]
    await good.__aexit__()
    bad = await serve(Agent("a", model=model, temperature=0.5, instructions="bad"))
    failure = (await outcome(client, "a", "Hello", session="s")).failure
    await bad.__aexit__()

    assert (failure.kind, refusal.message in failure.message, len(provider.requests) < 16) == (
        kind,
        True,
        True,
    )
    await serve(Agent("a", model=model, temperature=0.5, instructions="Mended."))
    await outcome(client, "a", "Again", session="s")
    after = provider.requests[-1]
    assert (len(after.messages), len(after.images), after.body["temperature"]) == (
        len(before.messages) + 2,
        1,
        0.5,
    )
    assert "Hm." in str(after.body)
    assert await logged(client, "s", "context_compacted", "image_withheld", "repair_kept") == []


async def test_a_setting_against_compaction_holds(serve, client, provider):
    provider.script = lambda seen: OPAQUE
    await client.create("s", history=history(8))
    await serve(Agent("a", model=provider.model(), compaction=None))

    assert (await outcome(client, "a", "Hello", session="s")).failure.kind == "provider_permanent"
    assert len(provider.requests) == 1


@pytest.mark.parametrize(
    "refusal", [HttpError(401, "Bad key."), HttpError(404, "The model `m` does not exist.")]
)
async def test_a_wrong_key_or_model_fails_at_once(serve, client, provider, refusal):
    provider.script = [refusal]
    await client.create("s", history=history(8))
    await serve(Agent("a", model=provider.model(), temperature=0))

    assert (
        await outcome(client, "a", ["Look", picture(1)], session="s")
    ).failure.kind == "provider_permanent"
    assert len(provider.requests) == 1


@each_protocol
@pytest.mark.parametrize("refusal", [HttpError(413), HttpError(400, "Too many images."), OPAQUE])
async def test_the_oldest_screenshots_give_way(serve, client, provider, protocol, refusal):
    taken = []

    @tool(effect="read")
    async def screenshot():
        taken.append(picture(len(taken)))
        return taken[-1]

    answered = []

    def script(seen):
        if len(seen.images) > 4:
            return refusal
        answered.append((len(taken), len(seen.images), seen))
        return Call("screenshot") if len(taken) < 12 else "Done."

    provider.script = script
    await serve(Agent("a", model=provider.model(protocol), tools=[screenshot]))

    assert (await outcome(client, "a", "Browse", session="s")).text == "Done."
    assert [count for _, count, _ in answered] == [0, 1, 2, 3, 4, 3, 4, 3, 4, 3, 4, 3, 4]
    started = (await logged(client, "s", "reasoning_started"))[-1]
    asked = await model_call(await client._store(), "s", await client.events("s"), started.seq)
    shown = [block.content[0] for each in asked.messages if each.role == "tool" for block in each.blocks]
    assert shown[-4:] == taken[-4:]


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(400, "Unable to download the file."),
        HttpError(400, "Lost: https://a.example/a?api_key=1"),
        OPAQUE,
    ],
)
async def test_a_link_that_has_expired_is_withheld_and_other_images_stay(serve, client, provider, refusal):
    provider.script = lambda seen: "Fine."
    await serve(Agent("a", model=provider.model("anthropic")))
    await outcome(client, "a", [picture(1), Image(url="https://example.com/a.png")], session="s")
    provider.script = lambda seen: refusal if "example.com" in str(seen.images) else "Still fine."

    assert (await outcome(client, "a", ["And this?", picture(2)], session="s")).text == "Still fine."
    assert [each["source"]["type"] for each in provider.requests[-1].images] == ["base64", "base64"]


async def test_a_broken_new_image_costs_no_older_one(serve, client, provider):
    provider.script = lambda seen: HttpError(400, "Bad image.") if "image/x" in str(seen.images) else "Fine."
    await serve(Agent("a", model=provider.model("anthropic")))
    for image in (picture(1), Image(b"x", "image/x"), picture(2)):
        assert (await outcome(client, "a", ["Look", image], session="s")).text == "Fine."
    assert len(provider.requests[-1].images) == 2


@each_protocol
async def test_a_filtered_reply_stays_out_of_requests_and_forks(serve, client, provider, protocol):
    provider.script = [Answer("Forbidden words", stop="content_filter"), "Fine.", "Fine too."]
    await serve(Agent("a", model=provider.model(protocol)))
    assert (await outcome(client, "a", "First", session="s")).failure.kind == "content_filter"
    await outcome(client, "a", "Second", session="s")
    await client.fork("s", to="t")
    await outcome(client, "a", "Third", session="t")

    assert "Forbidden" not in str([each.body for each in provider.requests])
    assert (await client.transcript("s"))[1].text == "Forbidden words"


@pytest.mark.parametrize(
    "refusal", [OPAQUE, HttpError(400, "No.", type="content_filter"), Answer(stop="content_filter")]
)
async def test_a_prompt_that_the_provider_will_not_have_fails_only_its_own_run(
    serve, client, provider, refusal
):
    provider.script = lambda seen: refusal if "poison" in str(seen.body) else "Fine."
    await serve(Agent("a", model=provider.model()))
    results = [await outcome(client, "a", text, session="s") for text in ("Hi", "poison", "Sorry", "More")]

    assert [each.status for each in results] == ["succeeded", "failed", "succeeded", "succeeded"]
    assert (await suspects(client), provider.requests[-1].prompts[0]) == (["failed_turns"], "Hi")


@each_protocol
@pytest.mark.parametrize("refusal", [HttpError(400, "`temperature` is deprecated for this model."), OPAQUE])
async def test_a_refused_temperature_is_left_out_until_it_changes(serve, client, provider, protocol, refusal):
    provider.script = lambda seen: refusal if seen.body.get("temperature", 1) != 1 else "Fine."
    await serve(Agent("a", model=provider.model(protocol), temperature=0.2))
    for overrides in (None, None, {"temperature": 1}):
        assert (await outcome(client, "a", "Hi", session="s", overrides=overrides)).text == "Fine."

    sent = [each.body.get("temperature") for each in provider.requests]
    assert (
        sent
        == [each.temperature for each in await logged(client, "s", "reasoning_started")]
        == [0.2, None, None, 1]
    )
    assert [each.repair.settings for each in await logged(client, "s", "repair_kept")] == [
        {"temperature": 0.2}
    ]


@pytest.mark.parametrize("words", [("No.", "Never."), ("No.", "No.")])
async def test_two_causes_at_once_are_both_repaired(serve, client, provider, words):
    def script(seen):
        causes = ("temperature" in seen.body, bool(seen.images))
        return next(
            (HttpError(400, said) for said, holds in zip(words, causes, strict=True) if holds), "Fine."
        )

    provider.script = script
    await serve(Agent("a", model=provider.model(), temperature=0.2))
    assert (await outcome(client, "a", ["Look", picture(1)], session="s")).text == "Fine."


@pytest.mark.parametrize("routing", [{"strategy": "cot"}, {"speculation": Speculation(), "strategy": "auto"}])
async def test_a_branch_that_is_refused_in_unknown_words_leads_to_a_summary(serve, client, provider, routing):
    provider.script = lambda seen: OPAQUE if size(seen) > 6000 else "Short." if is_summary(seen) else "Done."
    router = {"router": FunctionModel(lambda _: "none")} if "speculation" in routing else {}
    await client.create("s", history=history(12))
    await serve(Agent("a", model=provider.model(), **routing, **router))

    assert (await outcome(client, "a", "Hello", session="s")).text == "Done."
    assert len(await logged(client, "s", "context_compacted")) == 1


@dataclass
class Total:
    cents: int


def has_format(seen):
    return "json_schema" in json.dumps(seen.body)


@each_protocol
async def test_structured_output_reaches_only_the_answer(serve, client, provider, protocol):
    provider.script = lambda seen: '{"cents": 5}' if has_format(seen) else "none"
    skill = Skill("maths", description="Sums.", instructions="Add up.", routed=True)
    settings = {"skills": [skill], "compaction": Compaction(at_tokens=500), "reasoning_effort": "low"}
    await client.create("s", history=history(4))
    await serve(Agent("a", model=provider.model(protocol), output=Total, **settings))

    assert (await outcome(client, "a", "Go", session="s")).output == {"cents": 5}
    assert [(has_format(each), '"low"' in json.dumps(each.body)) for each in provider.requests] == [
        *[(False, False)] * 2,
        (True, True),
    ]


@each_protocol
@pytest.mark.parametrize(("words", "requests"), [("This format is unavailable now.", 3), ("No.", 4)])
async def test_refused_structured_output_gives_way_to_the_instructions(
    serve, client, provider, protocol, words, requests
):
    provider.script = lambda seen: HttpError(400, words) if has_format(seen) else '{"cents": 5}'
    await serve(Agent("a", model=provider.model(protocol), output=Total))

    assert [(await outcome(client, "a", "Go")).output for _ in range(2)] == [{"cents": 5}] * 2
    assert (len(provider.requests), "cents" in provider.requests[-1].instructions) == (requests, True)


async def test_a_budgets_cap_that_the_model_refuses_falls_to_the_usual_one(serve, client, provider):
    provider.script = lambda seen: OPAQUE if seen.body["max_tokens"] > 16_384 else "Fine."
    await serve(Agent("a", model=provider.model(), budget=Budget(total_tokens=50_000)))

    assert (await outcome(client, "a", "Go")).text == "Fine."
    assert [each.body["max_tokens"] for each in provider.requests] == [49_995, 8192]


async def test_a_container_goes_back_until_it_has_expired(serve, client, provider):
    events = [
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "tool_use", "id": "t", "name": "look"},
        },
        {"type": "message_delta", "delta": {"stop_reason": "tool_use", "container": {"id": "box"}}},
    ]
    first = Raw("".join(f"data: {json.dumps(each)}\n\n" for each in events).encode())
    provider.script = [first, "Done.", HttpError(404, "Container not found."), "Fine."]
    model = provider.model(
        "anthropic", extra_body={"tools": [{"type": "code_execution_20260120", "name": "code"}]}
    )
    await serve(Agent("a", model=model, tools=[look]))

    assert [(await outcome(client, "a", "Go", session="s")).text for _ in range(2)] == ["Done.", "Fine."]
    assert [each.body.get("container") for each in provider.requests] == [None, "box", "box", None]
    assert "box" not in str(provider.requests[1].messages)


async def test_a_history_near_its_limit_is_compacted_and_keeps_the_new_image(serve, client, provider):
    provider.script = lambda seen: OPAQUE if size(seen) > 6000 else "Short." if is_summary(seen) else "Done."
    await client.create("s", history=history(4))
    await serve(Agent("a", model=provider.model()))
    await outcome(client, "a", ["Look", picture(1)], session="s")

    assert (await suspects(client), len(provider.requests[-1].images)) == (["length"], 1)


@pytest.mark.parametrize("summary", ["Short.", "word " * 3000, OPAQUE], ids=["good", "useless", "refused"])
async def test_a_summary_that_does_not_help_is_not_kept_and_the_next_repair_is_tried(
    serve, client, provider, summary
):
    @tool(effect="read")
    async def screenshot():
        return picture(1)

    def script(seen):
        if is_summary(seen):
            return summary
        return OPAQUE if seen.images else "Done." if seen.follows_results else Call("screenshot")

    provider.script = script
    await client.create("s", history=history(4))
    await serve(Agent("a", model=provider.model("anthropic"), tools=[screenshot]))

    assert (await outcome(client, "a", "Go", session="s")).text == "Done."
    assert [each.type for each in await logged(client, "s", "context_compacted", "image_withheld")] == [
        "image_withheld"
    ]


@pytest.mark.parametrize("refusal", [HttpError(400, "prompt is too long"), HttpError(413)])
async def test_with_no_compaction_a_result_that_is_too_long_ends_one_run_and_its_outcome_stays(
    serve, client, provider, refusal
):
    @tool
    async def pay():
        return "receipt " * 2000

    provider.script = lambda seen: refusal if size(seen) > 6000 else "Done." if seen.results else Call("pay")
    await serve(Agent("a", model=provider.model(), tools=[pay], compaction=None))
    results = [await outcome(client, "a", text, session="s") for text in ("Pay", "Well?")]

    assert [each.status for each in results] == ["failed", "succeeded"]
    assert "ended as `ok`" in provider.requests[-1].results[0]


async def test_images_that_a_backup_refuses_stay_for_the_first_model(serve, client, provider):
    provider.script = [HttpError(529), "First."]
    with MockProvider(["Second."], refuse_images=True) as backup:
        await serve(Agent("a", model=Fallback(provider.model(), backup.model())))
        texts = [
            (await outcome(client, "a", each, session="s")).text for each in (["Look", picture(1)], "And?")
        ]

    assert (texts, len(provider.requests[-1].images)) == (["Second.", "First."], 1)
