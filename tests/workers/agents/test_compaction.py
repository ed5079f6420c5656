"""Compaction, against a provider that is as strict as the real ones and has a small context."""

import json

import pytest

from tests.support.mock_provider import PROTOCOLS, Answer, Call, HttpError, MockProvider
from tests.support.waiting import logged, metric, outcome, until
from wakeline import Agent, Budget, Compaction, Hook, Reply, SetupError, Skill, Speculation, Text, Usage, tool
from wakeline.kernel.history.summaries import is_summary
from wakeline.store.keys import Keys
from wakeline.store.sessions import log
from wakeline.testing import FunctionModel, call
from wakeline.workers.models.wire.classify import http_failure

TOO_LONG = HttpError(400, "prompt is too long: 9001 tokens > 2000 maximum", type="invalid_request_error")


@tool(effect="read")
async def read(page: int, words: int = 200):
    return f"page {page} begins " + "word " * words + f"page {page} ends"


class Small:
    """A provider's script. It reads the pages that a prompt asks for, and refuses past `window` bytes."""

    def __init__(self, window=8000, summary="What went before.", words=200):
        self.window, self.summary, self.words = window, summary, words
        self.summarised, self._pages, self._last = [], 0, 0

    def __call__(self, seen):
        if len(json.dumps(seen.body)) > self.window:
            return TOO_LONG
        if "summarise" in seen.instructions:
            self.summarised.append(seen.prompts[0])
            return self.summary
        if not seen.follows_results and seen.prompts[-1].split()[-1].isdigit():
            self._last = self._pages + int(seen.prompts[-1].split()[-1])
        if self._pages == self._last:
            return "Done."
        self._pages += 1
        return Call("read", {"page": self._pages, "words": self.words})


def history(turns):
    said = [f"turn {number} " + "word " * 100 for number in range(turns)]
    return [{"role": role, "content": text} for text in said for role in ("user", "assistant")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_long_turn_is_compacted_between_rounds_and_the_transcript_stays_whole(
    serve, client, protocol
):
    script = Small()
    with MockProvider(script) as provider:
        worker = await serve(Agent("a", model=provider.model(protocol), tools=[read]))
        result = await outcome(client, "a", "Read 20", session="s")

    compactions = await logged(client, "s", "context_compacted")
    assert (result.text, {each.cause for each in compactions}) == ("Done.", {"provider"})
    assert provider.requests[-1].prompts[0].startswith("Read 20")
    assert "What went before." in provider.requests[-1].prompts[0]
    for text in script.summarised:
        assert text.count("[calls read]") == text.count(" begins word") == text.count(" ends\n")
    assert len(await client.transcript("s")) == 42
    await until(lambda: metric(worker, "compactions_total", agent="a", cause="provider") == len(compactions))


async def test_past_the_threshold_recent_turns_stay_whole(serve, client):
    script = Small(window=10**6)
    with MockProvider(script) as provider:
        settings = Compaction(at_tokens=2000, keep_tokens=700, model=provider.model(name="cheap"))
        await serve(Agent("a", model=provider.model(), tools=[read], compaction=settings))
        for number in range(8):
            await outcome(client, "a", f"Turn {number}: read 1", session="s")

    (compacted,) = await logged(client, "s", "context_compacted")
    assert (compacted.cause, compacted.kept_prompt) == ("threshold", None)
    assert [each.body["model"] for each in provider.requests].count("cheap") == len(script.summarised) == 1
    last = provider.requests[-1]
    assert [each[-14:] for each in last.prompts] == [f"Turn {number}: read 1" for number in (5, 6, 7)]
    assert [each.split()[1] for each in last.results] == ["6", "7", "8"]


async def test_a_history_too_long_for_its_own_summary_is_summarised_in_parts(serve, client):
    script = Small()
    await client.create("s", history=history(60))
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model()))
        result = await outcome(client, "a", "Hello", session="s")

    told = "".join(script.summarised) + json.dumps(provider.requests[-1].body)
    assert (result.text, len(script.summarised) > 5) == ("Done.", True)
    assert [number for number in range(60) if told.count(f"turn {number} ") != 2] == []
    assert all("What went before." in each for each in script.summarised[1:])


async def test_a_summary_that_has_no_room_to_end_is_made_in_smaller_parts(serve, client):
    script = [TOO_LONG, Answer("So f", stop="length"), Answer("word " * 100, stop="length"), "Both.", "Done."]
    await client.create("s", history=history(8))
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model()))
        result = await outcome(client, "a", "Hello", session="s", budget=Budget(total_tokens=8000))

    assert result.text == "Done."
    assert [each.summary for each in await logged(client, "s", "context_compacted")] == ["Both."]


async def test_one_result_larger_than_the_context_loses_only_its_middle(serve, client):
    script = Small(words=20_000)
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model(), tools=[read]))
        result = await outcome(client, "a", "Read 1", session="s")

    assert result.text == "Done."
    assert all(part in script.summarised[-1] for part in ("page 1 begins", " [...] ", "page 1 ends"))
    assert len(await logged(client, "s", "tool_started")) == 1


async def test_a_history_that_ends_in_its_summary_gets_no_second_one_beside_it(serve, client):
    prompt = "word " * 100 + "Read"
    replies = [Call("read", {"page": 1}), TOO_LONG, "Page 1.", Answer("It", stop="length")]
    with MockProvider([*replies, TOO_LONG, "Both.", "Done."]) as provider:
        await serve(Agent("a", model=provider.model(), tools=[read]))
        assert (await outcome(client, "a", prompt, session="s")).failure.kind == "truncated"
        result = await (await client.resume("s")).result(30)

    assert result.text == "Done."
    assert "Page 1." in provider.requests[-2].prompts[0]
    assert [each.split("]\n")[1:] for each in provider.requests[-1].prompts] == [["Both."]]


async def test_a_prompt_larger_than_the_context_fails_by_name_and_the_next_one_works(serve, client):
    with MockProvider(Small()) as provider:
        await serve(Agent("a", model=provider.model()))
        failure = (await outcome(client, "a", "word " * 5000, session="s")).failure

        assert (failure.kind, "Nothing is left to summarise" in failure.message) == ("compaction", True)
        assert (await outcome(client, "a", "Hello", session="s")).text == "Done."


@pytest.mark.parametrize(
    ("summary", "kind"),
    [
        ("word " * 3000, "compaction"),
        ("<think>Hm.</think>", "compaction"),
        (TOO_LONG, "compaction"),
        (Answer("So f", stop="length"), "compaction"),
        (HttpError(401, "No."), "provider_permanent"),
        (Answer("So f", stop="content_filter"), "content_filter"),
    ],
)
async def test_a_summary_that_gains_nothing_or_fails_changes_no_history(serve, client, summary, kind):
    script = Small(summary=summary)
    await client.create("s", history=history(8))
    with MockProvider(script) as provider:
        await serve(Agent("a", model=provider.model()))
        assert (await outcome(client, "a", "Hello", session="s")).failure.kind == kind
        assert await logged(client, "s", "context_compacted") == []

        script.summary = "Short."
        assert (await (await client.resume("s")).result(30)).text == "Done."


async def test_without_compaction_the_providers_refusal_ends_the_run(serve, client):
    await client.create("s", history=history(8))
    with MockProvider(Small()) as provider:
        await serve(Agent("a", model=provider.model(), compaction=None))

        assert (await outcome(client, "a", "Hello", session="s")).failure.kind == "provider_permanent"


async def test_a_draft_that_is_too_long_is_no_failure(serve, client):
    skill = Skill("maths", description="Sums.", instructions="Add up.", routed=True)

    async def router(request):
        await until(lambda: logged(client, "s", "branch_failed"))
        return "none"

    await client.create("s", history=history(8))
    with MockProvider(Small()) as provider:
        routing = {"router": FunctionModel(router), "skills": [skill], "speculation": Speculation()}
        await serve(Agent("a", model=provider.model(), **routing))

        assert (await outcome(client, "a", "Hello", session="s")).text == "Done."


async def test_a_summary_passes_the_hooks_and_counts_against_the_budget(serve, client):
    class Redacting(Hook):
        def before_model(self, ctx, request):
            hidden = [
                each.replace(blocks=(Text(each.text.replace("turn", "****")),)) for each in request.messages
            ]
            return request.replace(messages=hidden)

    asked = []

    def reply(request):
        asked.append(request.messages[0].text)
        return Reply((Text("Short."),), usage=Usage(1000, 10))

    await serve(
        Agent("a", model=FunctionModel(reply), hooks=[Redacting()], compaction=Compaction(at_tokens=500))
    )
    for session in "st":
        await client.create(session, history=history(4))

    assert (await outcome(client, "a", "Hi", session="s")).usage == Usage(2000, 20)
    assert ("**** 0" in asked[0], "turn" in "".join(asked)) == (True, False)
    stopped = await outcome(client, "a", "Hi", session="t", budget=Budget(total_tokens=200))
    assert (stopped.failure.kind, len(asked)) == ("budget", 2)


@pytest.fixture
def events_read(monkeypatch):
    """The seqs that workers and clients decode."""
    seqs, unseal = [], log.unseal

    def noting(*arguments):
        events = unseal(*arguments)
        seqs.extend(event.seq for event in events)
        return events

    monkeypatch.setattr(log, "unseal", noting)
    return seqs


@pytest.mark.parametrize("stored", ["kept", "lost", "damaged"])
async def test_a_long_session_is_loaded_from_its_last_compaction(
    serve, client, raw, real_url, namespace, events_read, stored
):
    asked = []

    def reply(request):
        asked.append(request.messages)
        return "Short." if "summarise" in request.instructions else "Done."

    agent = Agent("a", model=FunctionModel(reply), compaction=Compaction(at_tokens=5000, keep_tokens=50))
    await client.create(
        "s", history=[{"role": role, "content": "Hi."} for role in ("user", "assistant") * 5000]
    )
    await serve(agent, projectors=False)
    await outcome(client, "a", "One", session="s", context={"tenant": "acme"})
    key = Keys(namespace, 16).of("s").checkpoint
    await until(lambda: raw.exists(key))
    assert await raw.ttl(key) == -1
    if stored != "kept":
        await (raw.delete(key) if stored == "lost" else raw.set(key, "{}"))
        await outcome(client, "a", "Mend", session="s")
    (compacted,) = await logged(client, "s", "context_compacted")
    events_read.clear()

    assert (await outcome(client, "a", "Two", session="s")).text == "Done."

    assert compacted.seq > 10_000
    assert min(events_read) > compacted.seq - 10
    assert is_summary(asked[-1][0])
    assert asked[-1][: len(asked[-2])] == list(asked[-2])


@pytest.mark.parametrize(
    "said",
    [
        '{"error": {"code": "context_length_exceeded", "message": "Too much."}}',
        "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens.",
        "prompt is too long: 215000 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
        "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).",
        "request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it",
    ],
)
def test_providers_words_for_too_long_are_known(said):
    assert ["length" in http_failure(status, {}, said, 0).refusal.named for status in (400, 500, 429)] == [
        True,
        True,
        False,
    ]
    assert "length" not in http_failure(400, {}, "max_tokens is too large", 0).refusal.named


def test_wrong_settings_name_the_way_out():
    with pytest.raises(SetupError, match="`at_tokens` is 0"):
        Compaction(at_tokens=0)
    with pytest.raises(SetupError, match=r"takes `Compaction\("):
        Agent("a", model=FunctionModel(lambda request: call("x")), compaction=True)
