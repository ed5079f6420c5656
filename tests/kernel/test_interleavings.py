"""The driver checks the audit, the refolded state and each request after every step."""

from collections import Counter

import pytest

from tests.kernel.chaos import Chaos
from wakeline.kernel.effects import RunTool
from wakeline.kernel.log.commands import Prompt
from wakeline.kernel.log.events import RunEnded, RunStarted, UserMessage

LONGEST_REPLY = 60
"""These replies ignore their cap."""


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_every_prompt_ends_in_order_and_no_write_runs_twice(first_seed):
    for seed in range(first_seed, first_seed + 50):
        chaos = Chaos(seed)
        try:
            chaos.live(60)
            chaos.calm_down()
            check(chaos)
        except Exception as error:
            error.add_note(f"The seed is {seed}.")
            raise


def check(chaos):
    session = chaos.session
    assert session.due is None
    assert session.audit.ended == set(chaos.prompts)
    taken = [
        event.run if isinstance(event, RunStarted) else event.prompt
        for event in session.all(RunStarted | UserMessage)
    ]
    assert list(filter(None, taken)) == chaos.prompts
    writes = Counter(
        effect.key
        for effect in chaos.effects
        if isinstance(effect, RunTool) and session.rules.tools[effect.use.tool].effect == "write"
    )
    assert set(writes.values()) <= {1}
    started = [each.to for each in session.messages if isinstance(each.command, Prompt)]
    assert len(started) == len(set(started))
    budget = session.rules.definition.budget
    for ended in session.all(RunEnded) if budget else ():
        assert not ended.usage or ended.usage.total_tokens <= budget.total_tokens + LONGEST_REPLY
