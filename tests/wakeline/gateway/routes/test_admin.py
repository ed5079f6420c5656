"""The routes and the files that the inspector needs."""

import asyncio
import tomllib
from pathlib import Path

import pytest

from tests.support.models import echo
from tests.support.waiting import entries, logged
from tests.wakeline.gateway.http_helpers import ask, body_of, error_of
from wakeline import Agent
from wakeline.gateway.routes import admin
from wakeline.testing import FunctionModel

ROOT = Path(__file__).parents[4]
NOBODY = {"Authorization": ""}


async def test_a_search_looks_at_a_bounded_stretch_and_misses_nothing(monkeypatch, serve, client, http):
    monkeypatch.setattr(admin, "SEARCHED_AT_ONCE", 4)
    await serve(Agent("a", model=echo()))
    await asyncio.gather(*(client.create(f"s{number}") for number in range(10)))
    for session in ("s4", "s5", "s6", "s9", "t"):
        await ask(http, "a", session=session)

    pages, query = [], {"status": "succeeded", "prefix": "s", "limit": 2, "after": ""}
    while query["after"] is not None:
        found = body_of(await http.get("/v1/search", params=query))
        pages.append([each["session"] for each in found["sessions"]])
        query["after"] = found["after"]

    assert pages == [[], ["s4", "s5"], ["s6", "s9"], []]


async def test_a_request_is_what_the_model_got(serve, client, http):
    seen = []
    model = FunctionModel(lambda request: seen.append(request) or "ok")
    await serve(Agent("a", model=model, instructions=lambda ctx: f"Run {ctx.run}", temperature=0))
    for text in ("one", "two", "three"):
        await ask(http, "a", text)
    seq = (await logged(client, "s", "reasoning_started"))[1].seq

    asked = body_of(await http.get(f"/v1/sessions/s/requests/{seq}"))

    assert (asked["instructions"], asked["temperature"]) == (seen[1].instructions, 0)
    assert [each["blocks"][0]["text"] for each in asked["messages"]] == ["one", "ok", "two"]
    status, _, message = error_of(await http.get("/v1/sessions/s/requests/1"))
    assert (status, f", {seq}, " in message) == (404, True)


async def test_agents_workers_and_the_backlog(serve, client, http):
    await serve(Agent("a", model=echo()))
    await client.send("unserved", "go", session="s")

    async def look(path):
        return body_of(await http.get(f"/v1/{path}"))

    [present] = await look("workers")
    served, stranded = await look("agents")
    assert (present["versions"], present["draining"]) == ([served["version"]], False)
    assert (served["agent"], served["status"], served["worker_ids"]) == ("a", "served", [present["worker"]])
    assert (stranded["status"], stranded["stranded_session_ids"]) == ("stranded", ["s"])
    assert [(each["agent"], each["sessions"]) for each in (await look("backlog"))["agents"]] == [
        ("unserved", 1)
    ]


async def test_dead_entries_come_newest_first(namespace, raw, serve, http):
    for number in range(3):
        await raw.xadd(f"{namespace}:prompts", {"text": number})
    assert body_of(await http.get("/v1/backlog"))["prompts_unread"] == 3
    await serve(Agent("a", model=echo()))
    await entries(raw, f"{namespace}:dead", 3)

    first = body_of(await http.get("/v1/dead?limit=2"))
    rest = body_of(await http.get("/v1/dead", params={"after": first[-1]["id"]}))

    assert [each["id"] for each in first + rest] == [id for id, _ in await raw.xrevrange(f"{namespace}:dead")]
    assert sorted(each["fields"]["text"] for each in first + rest) == ["0", "1", "2"]
    assert body_of(await http.get("/v1/backlog"))["dead_entries"] == 3
    assert body_of(await http.get("/v1/dead?after=0-0")) == []


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("search", "status"),
        ("search?status=asleep", "`status`"),
        ("search?status=idle&limit=501", "`limit`"),
        ("sessions/s/requests/first", "`seq`"),
        ("dead?after=1", "`after`"),
        ("dead?after=1-1%0A", "`after`"),
    ],
)
async def test_a_wrong_parameter_is_named(http, path, cause):
    status, _, message = error_of(await http.get(f"/v1/{path}"))

    assert (status, cause in message) == (400, True), message


async def test_each_file_of_the_page_is_packaged_and_needs_no_token(http):
    data = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-data"]
    folder = ROOT / "wakeline/gateway/inspector"
    for file in filter(Path.is_file, folder.rglob("*")):
        assert any(file in folder.glob(each) for each in data["wakeline.gateway.inspector"]), file
        assert (
            await http.get(f"/inspector/{file.relative_to(folder)}", headers=NOBODY)
        ).content == file.read_bytes()

    policy = (await http.get("/", headers=NOBODY)).headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    for name in ("nothing.js", "lib", "..%2Fapp.py", "lib/..%2F..%2Fapp.py"):
        assert error_of(await http.get(f"/inspector/{name}"))[:2] == (404, "not_found")
