import asyncio
import re
import signal

import pytest

from tests.support.mock_provider import Answer, Call, Gate, HttpError, MockProvider
from tests.support.servers import need_real_server
from tests.support.waiting import logged, until
from tests.wakeline.cli.launching import is_gone, launched, refusal
from wakeline import Client
from wakeline.cli.demo.ledger import Ledger
from wakeline.dev.private_server import private_server, running_url

WORKERS = r"processes (\d+) and (\d+)"
TOUR_SECONDS = 90


async def tour(folder, *flags, code=0, **variables):
    """What it printed, with wrapped lines joined. Its workers must be gone."""
    async with launched(folder, "demo", *flags, **variables) as command:
        assert await command.end(TOUR_SECONDS) == code, command.output
    assert all(is_gone(int(pid)) for pid in re.search(WORKERS, command.output).groups())
    assert "Traceback" not in command.output
    return " ".join(command.output.split())


async def test_two_tours_in_one_folder_leave_logs_that_bear_them_out(tmp_path):
    need_real_server()
    outputs = await asyncio.gather(tour(tmp_path), tour(tmp_path))
    assert running_url(tmp_path / ".wakeline") is None
    with private_server(tmp_path / ".wakeline") as url:
        for output in outputs:
            assert all(words in output for words in ("scripted", "side by side", "blocked by", "Paid once"))
            assert re.search(r"b4 draft committed .* b4 draft \w+ .* lost to b2 .* no word of it was", output)
            assert re.search(r"give_voucher approved by manager.* the ledger has 1 payment, of \$15", output)
            assert "we do not wrap" not in output
            session, namespace = re.search(r"wakeline events (\S+) --namespace (\S+)", output).groups()
            async with Client(url, namespace=namespace) as client:
                events = await logged(client, session, "tool_started", "run_taken_over", "tool_executed")
                [decided] = await logged(client, "voucher", "approval_decided")
                [started] = await logged(client, "voucher", "tool_started")
            assert decided.seq < started.seq
            assert [event.type for event in events] == [
                "tool_started",
                "run_taken_over",
                *["tool_executed"] * 2,
            ]
            assert (events[2].reconciled, events[3].record) == (True, events[2].call)


async def test_with_no_server_binary_and_a_weak_model_it_says_what_stands_in(tmp_path):
    endless = Answer(["again " * 200, Gate()])
    steps = [endless, "No idea.", Call("refund", {"order": 8}), "I cannot.", "No voucher.", "No."]

    def weak(seen):
        if seen.tools:
            return steps.pop(0)
        # As a router, it picks the skill for the wrong prompt.
        return "gifts" if "When are you open?\n</conversation>" in seen.prompts[-1] else "Hm."

    with MockProvider(weak) as provider:
        output = await tour(tmp_path, "--model", "openai:mock", PATH=str(tmp_path), **provider.env)
    assert all(words in output for words in ("fakeredis", "Install one:", "was cut off", "Paid once"))
    assert "The model did not call `refund` for order 7" in output
    assert "The model did not call `give_voucher`" in output
    assert "The model picked `gifts`, so the draft lost." in output
    assert "The model picked nothing, so the draft won." in output
    assert "stand in for openai:mock in scenes 1, 2, 4, 5, 6, 7." in output


async def test_it_fails_when_the_model_does_and_leaves_no_key_on_a_given_server(tmp_path, real_url, raw):
    await raw.set("demo-mine:key", 1)
    with MockProvider([HttpError(401, "Wrong key.")]) as provider:
        output = await tour(tmp_path, "--model", "openai:mock", "--url", real_url, code=1, **provider.env)
    assert "Wrong key." in output
    assert "✓" not in output
    assert await raw.keys("demo-*") == ["demo-mine:key"]


async def test_a_missing_key_is_said_before_anything_starts(tmp_path):
    assert "ANTHROPIC_API_KEY" in await refusal(tmp_path, "demo", "--model", "anthropic:x")
    assert not (tmp_path / ".wakeline").exists()


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
async def test_nothing_outlives_it(tmp_path, number, code):
    async with launched(tmp_path, "demo", TMPDIR=str(tmp_path)) as command:
        (pids,) = await command.says(WORKERS)
        command.signal(number)
        assert await command.end() == code
    await until(lambda: all(is_gone(int(pid)) for pid in pids) and not running_url(tmp_path / ".wakeline"))
    assert "Traceback" not in command.output


def test_the_ledger_would_show_a_second_payment(tmp_path):
    ledger = Ledger(tmp_path)
    for session in "s", "s", "other":
        ledger.pay("key", session, 7, 49)
    assert len(ledger.payments("s")) == 2
