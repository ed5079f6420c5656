"""Speculation changes time and cost, never the answer.

What a model, guard or tool gives depends only on what it is asked and on the attempt. The order of arrival,
and the crashes, depend on the schedule.
"""

from collections import Counter
from random import Random

import pytest

from tests.kernel.driver import act, hooked
from tests.kernel.routed import MATHS, REFUND, Routed
from wakeline.kernel.effects import CallModel, CheckGuards, Compose, RunTool
from wakeline.kernel.inputs import Composed, GuardsAnswered, ModelFailed, Streamed
from wakeline.kernel.log.events import BranchEnded, ReasoningStarted, RunEnded
from wakeline.kernel.types.definition import StateSpec, TransitionSpec, Variant
from wakeline.kernel.types.messages import ToolUse
from wakeline.projections.transcript import transcript_of

PICKS = {"transition": ["a", "b", "c"], "skill": ["maths"], "reasoning": ["cot", "react", "plan_and_execute"]}


def any_agent(random):
    def state(name):
        ways = [
            TransitionSpec(to, **random.choice([{"guard": "f"}, {"when": "so"}, {"when": "so"}]), check=check)
            for to in sorted({"a", "b", "c"} - {name})
            for check in ("before", "after")
            if random.random() < (0.6 if check == "before" else 0.2)
        ]
        return StateSpec(name, f"In {name}.", (REFUND,) * (name == "b"), transitions=tuple(ways))

    return {
        "states": tuple(map(state, "abc")) * (random.random() < 0.8),
        "skills": (MATHS,) * (random.random() < 0.7),
        "strategy": random.choice(["auto"] * 4 + ["none", "cot", "react", "plan_and_execute"]),
        "hooks": hooked("before_model") * (random.random() < 0.3),
        "shadow": random.choice([None, None, Variant(temperature=1.0)]),
        "output_schema": random.choice([None, None, {}]),
        "max_attempts": 2,
        "max_steps": 8,
    }


def texts(messages):
    """Without the calls' ids, which are fresh each time."""
    return [
        (each.role, each.text, each.incomplete, [getattr(block, "tool", None) for block in each.blocks])
        for each in messages
    ]


class Life:
    def __init__(self, seed, max_calls, schedule):
        self.seed, self.schedule, self.effects = seed, schedule, {}
        self.session = Routed(max_calls=max_calls, **any_agent(Random(seed)))

    def story(self):
        session = self.session
        for number in range(3):
            session.send(f"r{number}", f"Prompt {number}")
            while session.state.run:
                self._move()
        outcomes = [
            (end.type, end.text, getattr(end, "kind", None), getattr(end, "output", None))
            for end in session.all(RunEnded)
        ]
        return texts(transcript_of(session.log)), session.state.states, list(self.effects.values()), outcomes

    def _move(self):
        session, schedule = self.session, self.schedule
        in_flight = list(session.in_flight.values())
        self.effects |= {each.key: each.use.tool for each in in_flight if type(each) is RunTool}
        session.now_ms += schedule.choice([0, 300])
        # A crash inside a `write` tool makes it `unknown`, with speculation or without.
        if schedule.random() < 0.1 and not any(type(each) is RunTool for each in in_flight):
            session.crash()
        else:
            over = schedule.sample(in_flight, min(len(in_flight), schedule.choice([1, 1, 3])))
            session.feed(*map(self._result, over), *(Streamed(each.key, "So far", "") for each in in_flight))

    def _result(self, effect):
        session, purpose = self.session, effect.purpose.replace("draft", "")
        if type(effect) is CheckGuards:
            random = Random(repr((self.seed, effect.state, effect.check, texts(effect.messages))))
            return GuardsAnswered(
                effect.key, random.choice([None] * 4 + sorted({"a", "b", "c"} - {effect.state}))
            )
        if type(effect) not in (Compose, CallModel):
            return session.reported(effect.key, run=effect.run)
        request = effect.request
        asked = (self.seed, type(effect).__name__, purpose, request.instructions, texts(request.messages))
        if type(effect) is Compose:
            raised = (act("before_model", "raised"),) * (Random(repr(asked)).random() < 0.05)
            return Composed(effect.key, request.replace(instructions=request.instructions + " Now."), raised)
        branch = effect.key if effect.key in session.state.branches else None
        attempt = [each.attempt for each in session.all(ReasoningStarted) if each.branch == branch][-1]
        return self._reply(effect, purpose, Random(repr((asked, attempt))))

    def _reply(self, effect, purpose, random):
        if random.random() < 0.15:
            kind = random.choice(["provider", "provider", "provider_permanent"])
            return ModelFailed(key=effect.key, kind=kind, message="No.")
        if purpose in PICKS:
            words = random.choice(["none", "none", "Nonsense.", random.choice(PICKS[purpose])])
            return self.session.replied(words, key=effect.key)
        tools = random.choices(["look", "put", "pay", "refund", "add"], k=random.choice([0, 0, 0, 1, 2]))
        is_typed = effect.is_answer and not tools and self.session.rules.definition.output_schema is not None
        return self.session.replied(
            f"1. Do {random.random()}",
            *map(ToolUse, tools),
            stop=random.choices(["stop", "pause", "length"], [12, 1, 1])[0],
            key=effect.key,
            **(random.choice([{"output": 1}, {"output": 2}, {"output_fault": "Wrong."}]) if is_typed else {}),
        )


@pytest.mark.parametrize("first_seed", range(0, 150, 50))
def test_a_speculative_turn_ends_as_the_serial_one_does(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 50):
        serial = Life(seed, 1, Random(0)).story()
        for max_calls in (2, 4, 4):
            life = Life(seed, max_calls, Random(f"{seed} {seen.total()}"))
            assert life.story() == serial, f"The seed is {seed}."
            seen.update((each.purpose, each.status) for each in life.session.all(BranchEnded))

    assert seen["transition", "committed"]
    for purpose in ("skill", "reasoning", "draft"):
        assert all(seen[purpose, status] for status in ("committed", "discarded", "failed", "cancelled"))
