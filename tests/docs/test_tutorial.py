"""Follows the tutorial: its file, its commands and its kill. What they print must be what the page shows."""

import asyncio
import os
import re
import shlex
import signal

from tests.docs.pages import blocks
from tests.support.servers import need_real_server
from tests.wakeline.cli.launching import launched
from wakeline.cli import main

PAGE = "docs/tutorial.md"


def steady(output):
    """Its words, without ids and numbers that differ from run to run."""
    return re.sub(r"[0-9a-f]{12,}|\d\d:\d\d:\d\d|, [\d.]+ m?s\b|~\d+", "", output).split()


async def test_the_refund_is_paid_once_across_the_kill(tmp_path, monkeypatch, capsys):
    need_real_server()
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    [app] = blocks(PAGE, "python")
    (tmp_path / "app.py").write_text(app.content)
    question, refund, resend, log = blocks(PAGE, "console")

    async def follow(block):
        for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:[^$].*\n)*)", block.content):
            program, *arguments = shlex.split(command)
            if program == "cat":
                printed = (tmp_path / arguments[0]).read_text()
            else:
                await asyncio.to_thread(main, arguments)
                out, err = capsys.readouterr()
                printed = err + out
            assert steady(printed) == steady(shown), command

    def dev():
        return launched(tmp_path, "dev", "app.py", WAKELINE_PORT="0", WAKELINE_LEASE="2")

    async with dev() as first:
        await first.says("Ctrl-C stops it")
        await follow(question)
        # What this one prints depends on how long it waits, so it is not compared.
        send = shlex.split(refund.content.splitlines()[0])[2:]
        await asyncio.to_thread(main, [*send[: send.index("--timeout")], "--timeout", "0.01"])
        capsys.readouterr()
        [pid] = await first.says(r"Now run: kill -9 (\d+)")
        assert int(pid) == first.pid
        os.kill(first.pid, signal.SIGKILL)
        await first.end()

    async with dev() as second:
        await second.says(r"(?s)Run taken over from a lost worker\..*Run succeeded\.")
        await follow(resend)
        await follow(log)
        second.signal(signal.SIGINT)
        assert await second.end() == 0
