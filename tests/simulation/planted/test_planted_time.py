"""Each safeguard of delays, schedules, waits, long tools and callbacks is broken in turn."""

import secrets

import pytest

from tests.simulation.checkers.core_checkers import CHECKERS
from tests.simulation.planted.planting import edit, likeliest_first, shown_by, wrap
from tests.simulation.world import is_timed, simulate
from wakeline.kernel import decide
from wakeline.kernel.log.commands import SIGNAL_MS, NamedSignal
from wakeline.kernel.run import call_results
from wakeline.kernel.state import fold_calls
from wakeline.kernel.state.kept_signals import KeptSignals
from wakeline.store.sessions import delays, inbox, running_calls
from wakeline.store.shared.webhooks import Posts
from wakeline.workers.background import webhook_request
from wakeline.workers.schedules import ticks


@shown_by(73)
def a_delayed_prompt_is_early(monkeypatch):
    edit(monkeypatch, inbox._ACCEPT, b"redis.call('ZADD', times, at,", b"redis.call('ZADD', times, at - 50,")


@shown_by(108)
def a_prompt_overtakes_one_that_is_due(monkeypatch):
    edit(monkeypatch, inbox._ACCEPT, b"return {'overdue'}", b"")


@shown_by(43)
def a_cancel_leaves_the_delayed_prompt(monkeypatch):
    edit(monkeypatch, delays._DROP, b"drop_delayed(member, run, 'cancel')", b"")


@shown_by(8)
def a_tick_that_is_sent_again_is_doubled(monkeypatch):
    @wrap(monkeypatch, ticks, "prompt_of")
    def _(real, spec, tick):
        return real(spec, tick.replace(run=f"run_{secrets.token_hex(8)}"))

    # With no head start for the worker that decided it, more ticks are sent again.
    monkeypatch.setattr(ticks, "_SENDING_MS", 0)


@shown_by(20)
def missed_ticks_are_not_counted(monkeypatch):
    @wrap(monkeypatch, ticks, "decided")
    def _(real, *given, **named):
        return real(*given, **named).replace(missed=0)


@shown_by(7)
def a_timer_is_early(monkeypatch):
    wrap(monkeypatch, fold_calls, "ms_of")(lambda real, time: real(time) - 50)


@shown_by(18)
def an_early_signal_is_lost(monkeypatch):
    real = decide._HANDLERS[NamedSignal]
    monkeypatch.setitem(
        decide._HANDLERS, NamedSignal, lambda step, signal: step.state.run and real(step, signal)
    )


@shown_by(7)
def a_kept_signal_is_overlooked(monkeypatch):
    @wrap(monkeypatch, KeptSignals, "first")
    def _(real, self, name, oldest_ms, *rest):
        return real(self, name, oldest_ms + SIGNAL_MS, *rest)


@shown_by(7)
def a_signal_is_never_used_up(monkeypatch):
    monkeypatch.setattr(KeptSignals, "minus", lambda self, signal: self)


@shown_by(8)
def a_tool_runs_again_after_its_wait(monkeypatch):
    monkeypatch.setattr(fold_calls, "with_woken", lambda conversation, woken: conversation)


@shown_by(7)
def a_write_that_times_out_has_failed(monkeypatch):
    wrap(monkeypatch, call_results, "_told")(lambda real, woken, writes: real(woken, writes=False))


@shown_by(76)
def a_rerun_starts_from_nothing(monkeypatch):
    async def nothing(*_):
        return None

    monkeypatch.setattr(running_calls, "checkpoint", nothing)


@shown_by(18)
def a_failed_post_is_forgotten(monkeypatch):
    monkeypatch.setattr(Posts, "postpone", lambda self, post, *_: self.finish(post))


@shown_by(8)
def each_post_has_a_new_id(monkeypatch):
    monkeypatch.setattr(webhook_request, "message_id", lambda *_: f"msg_{secrets.token_hex(8)}")


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    ("plant", "checker"),
    [
        (a_delayed_prompt_is_early, "delayed_prompts_are_not_early"),
        (a_prompt_overtakes_one_that_is_due, "order_counts_from_the_time"),
        (a_cancel_leaves_the_delayed_prompt, "cancelled_prompts_never_start"),
        (a_tick_that_is_sent_again_is_doubled, "ticks_fire_once"),
        (missed_ticks_are_not_counted, "ticks_are_accounted_for"),
        (a_timer_is_early, "timers_are_not_early"),
        (an_early_signal_is_lost, "no_signal_is_lost"),
        (a_kept_signal_is_overlooked, "signals_in_time_are_heard"),
        (a_signal_is_never_used_up, "no_signal_is_used_twice"),
        (a_tool_runs_again_after_its_wait, "waiting_tools_run_once"),
        (a_write_that_times_out_has_failed, "waits_have_honest_results"),
        (a_rerun_starts_from_nothing, "reruns_go_on_from_the_checkpoint"),
        (a_failed_post_is_forgotten, "results_reach_the_webhook"),
        (each_post_has_a_new_id, "one_id_for_each_result"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_a_planted_fault_is_caught(backend, monkeypatch, plant, checker):
    plant(monkeypatch)

    [faults_in] = [each for each in CHECKERS if each.__name__ == checker]
    seeds = likeliest_first(filter(is_timed, range(1000)), plant)
    assert any(any(faults_in(simulate(backend, seed))) for seed in seeds)
