"""Random runs, broken off at random places and taken up later, leave the real client with the log's parts."""

import json

import pytest

from tests.wakeline.gateway.agui.test_translation import Story
from tests.wakeline.gateway.ai_sdk.pages import user
from wakeline.client.viewer import StreamEvent
from wakeline.gateway.ai_sdk.answer import Answer, parts_of
from wakeline.gateway.ai_sdk.translation import Translation

SEEDS = 25


def events_in(items):
    return [each.event for each in items if isinstance(each, StreamEvent)]


def response(items, start, stop, held, sdk):
    """To a request that comes when the log has `start` items. At `stop` the connection is lost."""
    # A stream gives the tokens of an open attempt from their start.
    while start and items[start - 1].type in ("delta", "reset", "run_taken_over"):
        start -= 1
    translation = Translation(can_reset=sdk == 7)
    chunks = [*translation.start("answer", events_in(items[:start]), held)]
    for item in items[start:stop]:
        chunks += translation.see(item)
    return "".join(f"data: {json.dumps(each)}\n\n" for each in chunks)


def outline(parts):
    """Each step's reasoning, text and results, without what version 6 cannot take back."""
    steps = []
    for part in parts:
        steps += [[]] if part["type"] == "step-start" else []
        steps[-1].append(part)
    kept = (s for s in steps if not any(p.get("state") == "streaming" or "providerMetadata" in p for p in s))
    found = [
        ["".join(p["text"] for p in step if p["type"] == kind) for kind in ("reasoning", "text")]
        + [(p["input"], p["output"]) for p in step if "toolCallId" in p]
        for step in kept
    ]
    return [each for each in found if any(each)]


@pytest.mark.parametrize("sdk", [6, 7])
async def test_the_client_ends_with_the_logs_parts(new_page, sdk):
    for seed in range(SEEDS):
        story = Story(seed)
        places = [*sorted(story.chance.randint(0, len(story.items)) for _ in range(5)), None]
        page, held = new_page(sdk=sdk, messages=[user("go")]), []

        for start, stop in zip(places[::2], places[1::2], strict=True):
            await page.do("sendMessage", replay=response(story.items, start, stop, held, sdk))
            held = page.messages[-1]["parts"]

        assert outline(held) == outline(parts_of(Answer(), events_in(story.items))), f"seed {seed}"
        assert sdk == 6 or not (page.parts(state="streaming") or "void" in repr(held)), f"seed {seed}"
