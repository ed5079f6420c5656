"""Each safeguard is broken in turn, to show that the checkers would notice."""

import pytest

from tests.simulation.checkers.core_checkers import CHECKERS
from tests.simulation.planted.planting import edit, likeliest_first, shown_by
from tests.simulation.world import simulate
from wakeline.kernel.effects import RunTool
from wakeline.kernel.run import tool_calls
from wakeline.projections import projector
from wakeline.store.connection.link import Link
from wakeline.store.sessions import commit, outbox
from wakeline.store.shared import permits
from wakeline.workers.sessions.runner import SessionRunner


@shown_by(82)
def no_fence(monkeypatch):
    edit(monkeypatch, commit._COMMIT, b"redis.call('HGET', leases, session) ~= token", b"false")


@shown_by(9)
def no_parent_check(monkeypatch):
    edit(monkeypatch, commit._COMMIT, b"if last ~= parent then", b"if false then")


@shown_by(2)
def tools_start_before_their_commit(monkeypatch):
    real = SessionRunner._commit

    async def hasty(self, step):
        tools = [effect for effect in step.effects if type(effect) is RunTool]
        step.effects[:] = [effect for effect in step.effects if effect not in tools]
        for effect in tools:
            self._effects._launch(effect, 0)
        return await real(self, step)

    monkeypatch.setattr(SessionRunner, "_commit", hasty)


@shown_by(22)
def write_tools_run_again(monkeypatch):
    real = tool_calls._advance_call
    monkeypatch.setattr(
        tool_calls, "_advance_call", lambda step, call, spec: real(step, call.replace(started=None), spec)
    )


@shown_by(16)
def the_outbox_forgets_before_delivery(monkeypatch):
    edit(monkeypatch, outbox._OUTBOX, b"return messages", b"redis.call('DEL', outbox) return messages")


@shown_by(3)
def nothing_waits_for_the_replica(monkeypatch):
    monkeypatch.setattr(Link, "_ask_and_confirm", lambda self, command: self._ask(command, False))


@shown_by(27)
def usage_is_summed_from_commits_that_a_failover_loses(monkeypatch):
    async def are_durable(*_):
        return True

    monkeypatch.setattr(projector, "_are_durable", are_durable)


@shown_by(13)
def calls_at_once_are_not_counted(monkeypatch):
    edit(monkeypatch, permits._TAKE, b"load.calls >= max_calls", b"false")


WITHOUT_FAILOVERS = [seed for seed in range(300) if seed % 3]
TWO_CALLS_AT_ONCE = [seed for seed in range(6, 1200, 7) if seed // 21 % 3 == 0]
WITH_FAILOVERS = range(0, 600, 3)


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker", "seeds"),
    [
        (no_fence, "one_writer", WITHOUT_FAILOVERS),
        (no_parent_check, "sound_logs", WITH_FAILOVERS),
        (tools_start_before_their_commit, "intent_before_effect", WITHOUT_FAILOVERS),
        (write_tools_run_again, "no_silent_repeat", WITHOUT_FAILOVERS),
        (the_outbox_forgets_before_delivery, "progress", WITHOUT_FAILOVERS),
        (nothing_waits_for_the_replica, "no_silent_repeat", WITH_FAILOVERS),
        (usage_is_summed_from_commits_that_a_failover_loses, "true_usage", WITH_FAILOVERS),
        (calls_at_once_are_not_counted, "within_rate_limits", TWO_CALLS_AT_ONCE),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker, seeds):
    plant(monkeypatch)

    # The other checkers may count on the promise that is broken.
    [faults_in] = [each for each in CHECKERS if each.__name__ == checker]
    assert any(any(faults_in(simulate(backend, seed))) for seed in likeliest_first(seeds, plant))
