"""`wakeline serve` as a process: its settings, its drain, a proxy in front, and generated requests."""

import asyncio
import contextlib
import re
import signal
import sys
from pathlib import Path

import httpx
import pytest

from tests.support.models import calling
from tests.support.nginx import documented_location, nginx
from tests.wakeline.cli.launching import launched, refusal
from tests.wakeline.gateway.http_helpers import TOKEN, ask, bearer, frames, text_in, up_to
from wakeline import Agent, ask_user
from wakeline.cli import main
from wakeline.testing import FunctionModel, call


@contextlib.asynccontextmanager
async def a_process(folder, url, namespace):
    options = ("--url", url, "--namespace", namespace, "--port", 0, "--drain", 1)
    async with launched(folder, "serve", *options, WAKELINE_TOKEN=TOKEN) as process:
        [address] = await process.says(r"Ready at (\S+)")
        async with httpx.AsyncClient(base_url=address, headers=bearer(TOKEN), timeout=60) as http:
            yield process, http


def in_two_parts(between):
    async def reply(request):
        yield "one "
        await between.wait()
        yield "two"

    return Agent("a", model=FunctionModel(reply))


async def test_sigterm_sends_viewers_elsewhere_and_cancels_no_run(
    tmp_path, real_url, namespace, serve, client, http
):
    has_exited = asyncio.Event()
    await serve(in_two_parts(has_exited))
    await client.create("long", history=[{"role": "user", "content": "x" * 100_000}] * 80)
    run = await client.send("a", "go", session="s")
    async with (
        a_process(tmp_path, real_url, namespace) as (process, first),
        frames(first, "/v1/sessions/long/stream"),  # This viewer never reads.
        frames(first, "/v1/sessions/s/stream") as found,
    ):
        before = await up_to(found, "delta")

        process.signal(signal.SIGTERM)

        assert [each async for each in found] == []
        assert await process.end() == 0
    has_exited.set()
    async with frames(http, "/v1/sessions/s/stream", before[-1][0]) as found:
        assert (
            text_in(before + await up_to(found, "run_succeeded")) == (await run.result(30)).text == "one two"
        )
    assert not re.search("Traceback|ERROR|" + TOKEN, process.output)


async def test_tokens_pass_at_once_through_nginx_with_buffering_and_gzip(tmp_path, serve, http, client):
    was_seen = asyncio.Event()
    await serve(in_two_parts(was_seen))
    await client.send("a", "go", session="ann/1")

    async with nginx(tmp_path, documented_location(http.base_url.port)) as address:
        http.base_url = address
        async with frames(http, "/v1/sessions/ann%2F1/stream") as found:
            assert text_in(await up_to(found, "delta")) == "one "
            was_seen.set()
            assert text_in(await up_to(found, "run_succeeded")) == "two"


async def test_generated_requests_find_no_5xx_and_every_answer_fits_the_openapi_file(tmp_path, serve, http):
    await serve(Agent("a", model=calling(call("ask_user", question="?")), tools=[ask_user]))
    parked = await ask(http, "a")
    known = {"session": "s", "run": parked["run"], "call": parked["waiting_for"][0]["id"], "branch": "b1"}
    known["agent"] = "a"
    (tmp_path / "schemathesis.toml").write_text(
        "".join(f'[dictionaries.{name}]\nvalues = ["{value}"]\n' for name, value in known.items())
        + "[parameters]\n"
        + "".join(f'"path.{name}" = {{ dictionary = "{name}", probability = 0.7 }}\n' for name in known)
        + '"query.wait" = 0\n'
    )
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    process = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("schemathesis"), "run", str(http.base_url.join("/openapi.json"))),
        *("--header", f"Authorization: Bearer {TOKEN}", "--checks", checks, "--phases", "fuzzing"),
        # A stream need not end.
        *("--exclude-path-regex", "/stream$", "--max-examples", "15", "--seed", "1", "--no-color"),
        cwd=tmp_path,
        stdout=asyncio.subprocess.PIPE,
    )
    output, _ = await process.communicate()

    assert process.returncode == 0, output.decode()


@pytest.mark.parametrize(
    ("options", "variables", "cause"),
    [
        (["--host", "192.0.2.1"], {}, "Set WAKELINE_TOKEN"),
        (["--allow-origin", "*"], {}, "not an origin"),
        ([], {"WAKELINE_TOKEN": "two words"}, "no spaces"),
        ([], {"WAKELINE_PORT": "http"}, "WAKELINE_PORT"),
        ([], {}, "wakeline dev"),
    ],
)
async def test_a_wrong_setting_is_named(tmp_path, options, variables, cause):
    assert cause in await refusal(tmp_path, "serve", *options, **variables)


async def test_a_port_that_is_taken_is_named(tmp_path, real_url, http):
    assert "another --host or --port" in await refusal(
        tmp_path, "serve", "--url", real_url, "--port", http.base_url.port
    )


def test_a_missing_extra_says_how_to_install_it(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "litestar", None)

    assert main(["serve"]) == 1
    assert "pip install 'wakeline[gateway]'" in capsys.readouterr().err
