from tests.kernel.driver import NOW_MS, Session
from wakeline.kernel.effects import CheckQueue
from wakeline.kernel.inputs import ModelDeferred, QueueChecked
from wakeline.kernel.log.commands import QueueReady


def deferred(**definition):
    session = Session(**definition)
    session.send()
    assert session.feed(ModelDeferred("r1", "openai", "provider", 5)) == ["reasoning_deferred"]
    return session


def test_a_wait_of_any_length_logs_one_event_and_takes_no_attempt():
    session = deferred(max_attempts=1)
    assert (session.in_flight, session.due.at_ms) == ({}, NOW_MS + 35_000)

    for look in (lambda: session.wait(35_000), session.reload, lambda: session.feed(QueueReady())):
        assert (look(), session.asked) == ([], [(CheckQueue, "r1")])
        assert (session.feed(QueueChecked("r1", 2)), session.in_flight) == ([], {})
    session.feed(QueueReady())

    assert session.feed(QueueChecked("r1", None)) == ["reasoning_started"]
    assert (session.step.events[0].attempt, session.in_flight["r1"].rank.has_waited) == (1, True)


def test_only_the_call_that_waited_goes_to_the_front_of_the_queue():
    session = deferred()
    session.reload()
    session.feed(QueueChecked("r1", None))

    session.report(*session.call("look"))

    assert not session.in_flight["r1"].rank.has_waited


def test_a_cancel_in_the_queue_logs_no_lost_call():
    assert deferred().cancel() == ["run_cancelled"]
