"""The simulation's model. It replies at random, in words that name the call that said them."""

import asyncio
import contextlib
import re
from contextvars import ContextVar

from tests.simulation.record import ModelCall, Span
from wakeline import Reply, Text, ToolUse
from wakeline.workers.common.logs import log_context
from wakeline.workers.models.base import Connection, Model, ModelFailure
from wakeline.workers.models.meter import Meter
from wakeline.workers.models.wire import refusal_causes

the_world = ContextVar("world")
READ_ON = "read_long_result"

_FAILURES = (
    ModelFailure("provider", "Overloaded."),
    ModelFailure("provider_stream", "The stream broke."),
    ModelFailure("provider_rate_limited", "Slow down.", retry_after_ms=700),
)
TOO_LONG = ModelFailure("provider_permanent", "Too long.", refusal=refusal_causes.TOO_LONG)
_QUESTIONS = {
    "Summarise the conversation": "summary",
    "Which state": "transition",
    "Which skill": "skill",
    "Which reasoning mode": "reasoning",
    "Do not answer yet. Think": "thought",
    "Do not answer yet. Write a plan": "plan",
}


class Dice(Model):
    def __init__(self, name="dice"):
        self.name = f"test:{name}"

    @contextlib.asynccontextmanager
    async def _connect(self):
        limits = the_world.get().rate_limits
        yield Connection(self._timed, "dice", Meter("dice", limits) if limits else None)

    async def _timed(self, request, emit, options):
        world = the_world.get()
        # A failover may lose bookings, which are up to 3 s ahead.
        span = Span(world.loop.now, world.is_rough or world.loop.now < world.record.rewound_at + 3)
        world.record.spans.append(span)
        try:
            return await self._complete(request, emit)
        finally:
            span.ended = world.loop.now

    async def _complete(self, request, emit):
        world, (session, run) = the_world.get(), log_context.get()
        random, record, last = world.random, world.record, request.messages[-1]
        question = next((kind for words, kind in _QUESTIONS.items() if words in last.text), None)
        number = len(record.model_calls)
        word = f"w{number}"
        intent = record.intent_of(session, run, self.name, question, request)
        record.model_calls.append(ModelCall(session, request, intent))
        is_long = question == "summary" or len(request.messages) > 2
        if world.is_thrifty and is_long and not request.temperature and random.random() < 0.2:
            raise TOO_LONG
        pieces = _pieces(random, request, question, [f"{word} "] * random.randrange(4))
        for piece in pieces:
            await asyncio.sleep(random.choice([0, 0.02, 0.1]))
            emit("text", piece)
        await asyncio.sleep(random.choice([0, 0.03]))
        if world.is_rough and random.random() < 0.15:
            raise random.choice(_FAILURES)
        record.answered.add(number)
        wants_tools = request.tools and random.random() < (0.7 if last.role == "user" else 0.25)
        # A variant stops at any other tool than `look`.
        names = [*(each.name for each in request.tools), "made_up", *["look"] * 8 * bool(request.temperature)]
        names += [each.name for each in request.tools if each.kind == "delegate"]
        names += ["observe"] * 4 * (world.is_timed and bool(request.temperature))
        cuts = (
            re.findall(r'name="(\w{32})" and offset=(\d+)', repr(request.messages))
            if world.has_archive
            else []
        )
        names = [name for name in names if name != READ_ON] + [READ_ON] * 3 * bool(cuts)
        specs = {each.name: each for each in request.tools}
        calls = [
            _read_on(*random.choice(cuts)) if name == READ_ON else _use(specs.get(name), word)
            for name in random.choices(names, k=random.randint(1, 3))
        ]
        return Reply((Text("".join(pieces)), *(calls if wants_tools else ())), response_id=word)


def _read_on(name, offset):
    return ToolUse(READ_ON, {"name": name, "offset": int(offset), "length": 40})


def _use(spec, word):
    if spec is None:
        return ToolUse("made_up", {"word": word})
    # A task is no word, since a variant that loses may give one.
    by_kind = {"delegate": {"task": f"task {word[1:]}"}, "question": {"question": word}, "handoff": {}}
    return ToolUse(spec.name, by_kind.get(spec.kind, {"word": word}))


def _pieces(random, request, question, words):
    if question == "summary":
        # A word that it was told, and a mark of its own.
        return [*re.findall(r"\bw\d+ ", request.messages[-1].text)[-1:], f"s{random.randrange(1000)}"]
    if question == "plan":
        return [f"{number}. {word}\n" for number, word in enumerate(words[:2], 1)]
    if question in ("transition", "skill", "reasoning"):
        options = re.findall(r"^(\w+): ", request.messages[-1].text.partition("</conversation>")[2], re.M)
        return [*words, random.choice(options) if random.random() < 0.5 else random.choice(["none", "eh?"])]
    if "JSON Schema" in request.instructions and random.random() < 0.7:
        return ['{"said": "', *words, '"}']
    return words
