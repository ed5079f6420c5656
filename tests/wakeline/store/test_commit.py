"""The fence, the parent check, and what a commit does to the inbox and the lease."""

import pytest

from tests.support.waiting import until
from wakeline.kernel.log.commands import Cancel, Prompt
from wakeline.kernel.log.commits import Position
from wakeline.kernel.log.events import UserMessage
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Due, Release, Step
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Text, ToolResult
from wakeline.store.scheduling import leases
from wakeline.store.scheduling.tenant_queues import ClaimRequest
from wakeline.store.sessions import inbox, live, log, running_calls
from wakeline.store.sessions.commit import CommitResult, Taken
from wakeline.store.sessions.commit import commit as commit_step
from wakeline.workers.sessions.inbox_reader import InboxReader


def saying(text, last_prompt=0, prompts=0, release_if_seen=None, due=None):
    step = Step(State(), None, 1, {})
    step.events, step.queued_ms = [UserMessage(blocks=(Text(text),))], [0] * prompts
    step.release = release_if_seen and Release(due)
    return step, Taken(last_prompt, release_if_seen or 0)


def commit(store, lease, parent, said):
    return commit_step(store, lease, parent, *said)


async def send(store, run, session="s"):
    await inbox.accept(store, session, Prompt(run=run, agent="a", blocks=(Text("x"),)), Limits())


async def claim(store, worker, seconds=60, count=1):
    partition = store.keys.of("s").partition
    held, _ = await leases.claim(
        store, partition, ["a"], worker=worker, order=ClaimRequest(count), seconds=seconds
    )
    return held


async def said(store):
    keys = store.keys.of("s")
    events = await log.events(store, keys, (await log.head(store, keys)).position, 0, None)
    return [event.blocks[0].text for event in events if event.type == "user_message"]


async def ids(store):
    return [each for each, _ in (await inbox.read(store, store.keys.of("s"), "a", 0, 10)).prompts]


@pytest.fixture
async def lease(store):
    await send(store, "r1")
    [lease] = await claim(store, "first")
    return lease


async def test_a_held_session_cannot_be_claimed(store, lease):
    await send(store, "r2")

    assert await claim(store, "second") == []


async def test_a_claim_takes_no_more_than_it_asks_for(store):
    partition = store.keys.of("s").partition
    sessions = [name for name in map(str, range(200)) if store.keys.of(name).partition is partition]
    for session in sessions:
        await send(store, "r", session)

    assert len(await claim(store, "first", count=3)) == 3
    assert len(await claim(store, "second", count=100)) == len(sessions) - 3


async def test_a_lost_lease_can_neither_append_nor_renew(store):
    await send(store, "r1")
    [old] = await claim(store, "first", seconds=0.001)
    [new] = await until(lambda: claim(store, "second"))

    assert (await commit(store, old, Position(), saying("stale")))[0] is CommitResult.FENCED
    assert await leases.renew(store, [old, new], 60) == [None, *await ids(store)]
    assert (await commit(store, new, Position(), saying("fresh")))[0] is CommitResult.HELD
    assert new.taken_over
    assert await said(store) == ["fresh"]


async def test_a_commit_on_another_parent_is_refused(store, lease):
    await commit(store, lease, Position(), saying("one"))

    assert (await commit(store, lease, Position(), saying("other")))[0] is CommitResult.CONFLICT
    assert await said(store) == ["one"]


async def test_a_commit_that_takes_a_prompt_which_the_inbox_has_lost_is_refused(store, lease):
    [first] = await ids(store)
    await store.link.call("DEL", lease.keys.inbox)
    await send(store, "r2")

    assert (await commit(store, lease, Position(), saying("x", last_prompt=first, prompts=1)))[
        0
    ] is CommitResult.CONFLICT
    assert len(await ids(store)) == 1


@pytest.mark.parametrize("verdict", [CommitResult.HELD, CommitResult.LEASE_OVER])
async def test_a_commit_that_is_sent_again_is_stored_once(store, lease, verdict):
    [first] = await ids(store)
    batch = saying(
        "one", last_prompt=first, prompts=1, release_if_seen=None if verdict is CommitResult.HELD else first
    )

    verdicts = [(await commit(store, lease, Position(), batch))[0] for _ in range(2)]

    assert verdicts == [verdict, verdict]
    assert await said(store) == ["one"]


async def test_a_session_is_not_given_up_while_a_command_is_unseen(store, lease):
    await send(store, "r2")

    first, second = await ids(store)

    verdict, _, _, posted = await commit(
        store, lease, Position(), saying("x", last_prompt=first, prompts=1, release_if_seen=first)
    )

    assert (verdict, posted) == (CommitResult.HELD, second)
    assert [prompt.run for _, prompt in (await inbox.read(store, lease.keys, "a", 0, 10)).prompts] == ["r2"]


async def test_a_session_that_is_given_up_is_due_when_it_says(store, lease):
    later = Due("a", store.clock.now_ms() + 3_600_000)
    [first] = await ids(store)
    await commit(
        store, lease, Position(), saying("x", last_prompt=first, prompts=1, release_if_seen=first, due=later)
    )
    assert await claim(store, "second") == []

    await send(store, "r2")

    [next_lease] = await claim(store, "second")
    assert not next_lease.taken_over


async def test_a_commit_that_takes_a_lost_prompt_beside_its_resent_copy_is_refused(store, lease):
    await send(store, "r2")
    lost, resent = await ids(store)
    await store.link.call("XDEL", lease.keys.inbox, lost)

    verdict, *_ = await commit(store, lease, Position(), saying("x", last_prompt=resent, prompts=2))

    assert verdict is CommitResult.CONFLICT


@pytest.mark.parametrize("is_taken", [True, False])
@pytest.mark.parametrize("lost", [None, 0, 1])
async def test_a_step_that_rests_on_a_lost_signal_is_refused(store, lease, lost, is_taken):
    for run in ("r1", "r2"):
        await inbox.signal(store, "s", Cancel(run, "cancel"))
    reader, (step, _) = InboxReader(store, lease), saying("x")
    page = await reader.read(from_start=True)
    reader.inputs_of(page)
    if lost is not None:
        await store.link.call("XDEL", lease.keys.signals, page.signals[lost][0])
    if not is_taken:
        step.give(ToolResult("call", ()))

    verdict, *_ = await commit_step(store, lease, Position(), step, reader.take(step))

    assert verdict is (CommitResult.HELD if lost is None else CommitResult.CONFLICT)
    assert await said(store) == (["x"] if lost is None else [])


@pytest.mark.parametrize("appends", [True, False])
async def test_a_commit_leaves_a_newer_releases_signal_behind_one_that_it_takes(store, lease, appends):
    await inbox.signal(store, "s", Cancel("gone", "cancel"))
    reader, (step, _) = InboxReader(store, lease), saying("x")
    reader.inputs_of(await reader.read(from_start=True))
    newer = reader.seen + 1
    await store.link.call(
        "XADD", lease.keys.signals, f"{newer}-0", "signal", '{"type": "of_a_newer_release"}'
    )
    await store.link.call("HSET", lease.keys.head, "posted", newer)
    reader.inputs_of(await reader.read())
    if not appends:
        step.events.clear()

    verdict, *_ = await commit_step(store, lease, Position(), step, reader.take(step))

    assert reader.is_newer
    assert verdict is CommitResult.HELD
    left = await store.link.call("XRANGE", lease.keys.signals, "-", "+")
    assert [each for each, _ in left] == [b"%d-0" % newer]


async def test_tokens_of_an_attempt_that_the_log_does_not_reach_are_dropped(store, lease):
    await commit(store, lease, Position(), saying("x"))

    for attempt in (1, 9):
        await live.append(store, lease, attempt, live.Tokens(2, "", "Hi"))

    assert [len((await live.read(store, lease.keys, attempt, 0))[0]) for attempt in (1, 9)] == [1, 0]


async def test_a_checkpoint_that_lands_late_replaces_no_later_one(store, lease, monkeypatch):
    sent, run = [], store.link.run
    monkeypatch.setattr(store.link, "run", lambda *all: sent.append(all) or run(*all))
    for value in (b"1", b"2"):
        await running_calls.save_checkpoint(store, lease, "call", value, 0)

    await run(*sent[0])
    assert await running_calls.checkpoint(store, lease.keys, "call") == b"2"

    lease.checkpoints = 0  # As for a call whose checkpoint was on its way meanwhile.
    assert await running_calls.save_checkpoint(store, lease, "other", b"3", 0)
    assert await running_calls.checkpoint(store, lease.keys, "other") == b"3"
