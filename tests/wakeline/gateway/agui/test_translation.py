"""Random runs, from a random place and a random list, leave the real client with the right messages."""

import itertools
import random

from ag_ui.encoder import EventEncoder

from tests.wakeline.gateway.agui.pages import Page, user
from wakeline.client.viewer import Delta, Reset, StreamEvent
from wakeline.gateway.agui.request import Request
from wakeline.gateway.agui.thread import Thread
from wakeline.gateway.agui.translation import Translation
from wakeline.kernel.log import events
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Text, Thinking, ToolUse

SEEDS = 150
WORDS = ("a", "two words", "\n\ndata: {}", "é\u2028😀", '"')


class Story:
    """A session's stream items, and what its user should see, told apart from the code under test."""

    def __init__(self, seed):
        self.chance, self.items, self.said = random.Random(seed), [], []
        self._numbers = itertools.count(1)
        for _ in range(self.chance.randint(1, 3)):
            self._prompt()
            self._log(events.RunStarted, agent="a", version="v", role="root")
            for _ in range(self.chance.randint(1, 4)):
                self.chance.choice([self._reply, self._reply, self._void, self._prompt, self._aside])()
            self.chance.choice([self._succeed, self._fail, self._cancel])()

    def _log(self, kind, /, **fields):
        self.items.append(StreamEvent(kind(seq=next(self._numbers), run="r", **fields), ""))

    def _prompt(self):
        text = f"prompt {next(self._numbers)}"
        self._log(events.UserMessage, blocks=(Text(text),), key=self.chance.choice([None, f"ag-ui:{text}"]))
        self.said.append(f"user: {text}")

    def _aside(self):
        self._log(events.AssistantMessage, blocks=(Text("draft"),), stop_reason="stop", branch="b1")
        self._log(events.UserMessage, blocks=(Text("Again."),), correction=True)
        self._log(events.HandedOff, agent=self.chance.choice("bc"), previous="a")

    def _tokens(self):
        self._log(events.ReasoningStarted, model="m", version="v", attempt=1, message_count=1)
        streamed = {"thinking": "", "text": ""}
        for _ in range(self.chance.randint(0, 4)):
            kind, word = self.chance.choice(list(streamed)), self.chance.choice(WORDS)
            streamed[kind] += word
            self.items.append(Delta(kind, word, ""))
            if self.chance.random() < 0.2:
                self._log(events.RunTakenOver, crashes=0)
        return streamed.values()

    def _void(self):
        self._tokens()
        self.items.append(Reset(""))
        self._log(events.ReasoningFailed, kind="provider", message="")

    def _reply(self):
        thinking, text = self._tokens()
        uses = [ToolUse("t", {"n": 0}, f"c{next(self._numbers)}") for _ in range(self.chance.randint(0, 3))]
        self._log(events.AssistantMessage, blocks=(Thinking(thinking), Text(text), *uses), stop_reason="stop")
        edits = [self.chance.randint(0, 1) for _ in uses]
        for use in itertools.compress(uses, edits):
            self._log(events.ApprovalDecided, call=use.call, tool="t", decision="approve", arguments={"n": 1})
        words = " ".join(filter(None, [text, *(f't{{"n":{each}}}' for each in edits)]))
        self.said += [f"reasoning: {thinking}"] * bool(thinking) + [f"assistant: {words}"] * bool(words)
        for use in self.chance.sample(uses, len(uses)):
            self._log(events.ToolExecuted, call=use.call, tool="t", outcome="ok", content=(Text(use.call),))
            self.said.append(f"tool: {use.call}")

    def _succeed(self):
        self._reply()
        self._log(events.RunSucceeded)

    def _fail(self):
        self._tokens()
        self._log(events.RunFailed, kind="deadline", message="Too late.")

    def _cancel(self):
        self._tokens()
        self._log(events.RunCancelled, reason="cancel")


def translated(story, held, start, stop):
    """The events of a request that comes when the log has `start` items. At `stop` it is broken off."""
    thread, whole = Thread("s", {}), Thread("s", {})
    while start and not isinstance(story.items[start - 1], StreamEvent):
        start -= 1
    for item in story.items[:start]:
        if isinstance(item, StreamEvent):
            thread.see(item.event)
            whole.see(item.event)
    translation = Translation(
        Request({"threadId": "s", "runId": "r", "messages": held}, Limits()), thread, []
    )
    found = [*translation.start()]
    for item in story.items[start:stop]:
        found += translation.see(item)
        if isinstance(item, StreamEvent):
            whole.see(item.event)
        if translation.needs_snapshot:
            found += translation.snapshot(whole.messages)
    found += translation.finish() if stop is None else ()
    found += translation.break_off("unavailable", "Draining.")
    return "".join(map(EventEncoder().encode, found))


async def test_the_client_ends_with_the_threads_messages(node):
    for seed in range(SEEDS):
        story = Story(seed)
        chance = story.chance
        first, broken_at, second = sorted(chance.randint(0, len(story.items)) for _ in range(3))
        before = Page(node)
        await before.run(replay=translated(story, [], first, broken_at))
        held = [each for each in before.messages if chance.random() < 0.9]
        if chance.random() < 0.3:
            held += [user("stray"), {"id": "x", "role": "reasoning", "content": "stray"}]
            chance.shuffle(held)

        after = Page(node)
        await after.run(*held, replay=translated(story, held, second, None))

        assert after.said == story.said, f"seed {seed}"
