"""Kept files, archived sessions, and an archive that is away or damaged."""

import asyncio

import pytest

from tests.support.archive import archived, files_in, segments_in
from tests.support.models import calling
from tests.support.s3 import delete_object, overwrite_object
from tests.support.waiting import outcome, until
from tests.wakeline.gateway.http_helpers import ask, body_of, error_of, frames, limited, text_in, up_to
from tests.wakeline.kept_results import PAGE, SMALL, kept_name, reader, unmounted
from wakeline import Agent, Client, Skill, ToolUse
from wakeline.gateway.memory import MemoryPool, current_claim


@pytest.fixture
async def name(serve, client, store, folder_url):
    """That of a file of the archived session "s"."""
    await serve(reader, archive=folder_url, limits=SMALL)
    name = await kept_name(client)
    await archived(store, "s")
    return name


async def test_a_file_is_never_a_page_and_only_for_its_sessions_readers(name, http, client):
    await outcome(client, reader, "hello", session="other")
    own, stranger = await limited(http, "read"), await limited(http, "read", session="other")

    found = await http.get(f"/v1/sessions/s/files/{name}", headers=own | {"Accept": "text/html"})

    assert found.content == PAGE.encode()
    assert {
        "content-type": "application/octet-stream",
        "content-disposition": "attachment",
        "x-content-type-options": "nosniff",
        "content-security-policy": "default-src 'none'; sandbox",
    }.items() <= dict(found.headers).items()
    for path, headers, status in (
        (f"s/files/{name}", stranger, 403),
        (f"s/files/{name}", await limited(http, "send", agent="reader"), 403),
        (f"other/files/{name}", stranger, 404),
        ("s/files/..%2F..%2Fnamespace.json", own, 404),
    ):
        assert error_of(await http.get(f"/v1/sessions/{path}", headers=headers))[0] == status
    described = body_of(await http.get("/openapi.json"))["paths"]["/v1/sessions/{session}/files/{name}"]
    assert [*described["get"]["responses"]["200"]["content"]] == ["application/octet-stream"]


async def test_a_file_is_read_only_once_there_is_room_for_the_largest(name, http, monkeypatch):
    read, held, go = Client.file, [], asyncio.Event()

    async def slowly(*arguments):
        held.append(current_claim.get().held)
        await go.wait()
        return await read(*arguments)

    waits, wait = [], MemoryPool.wait
    monkeypatch.setattr(Client, "file", slowly)
    monkeypatch.setattr(MemoryPool, "wait", lambda *arguments: waits.append(1) or wait(*arguments))
    own = await limited(http, "read")
    answers = asyncio.gather(*(http.get(f"/v1/sessions/s/files/{name}", headers=own) for _ in range(3)))
    await until(lambda: len(waits) == 2)
    assert held == [64 << 20]
    go.set()
    assert [each.text for each in await answers] == [PAGE] * 3


async def test_a_long_skill_is_not_kept_where_a_limited_token_could_read_it(serve, http, folder_url):
    skill = Skill("long", description="Long.", instructions=PAGE)
    agent = Agent("a", model=calling(ToolUse("read_skill", {"name": "long"})), skills=[skill])
    await serve(agent, archive=folder_url, limits=SMALL)

    await ask(http, "a")
    [result] = [each for each in body_of(await http.get("/v1/sessions/s/events")) if "outcome" in each]
    assert result["outcome"] == "ok" and "kept" not in result and files_in(folder_url) == []


async def test_an_outage_is_a_503_that_names_no_bucket_and_a_stream_waits_it_out(name, http, folder_url):
    async with frames(http, "/v1/sessions/s/stream") as found:
        before = await up_to(found, "run_succeeded")
    async with frames(http, f"/v1/sessions/s/runs/{before[-1][1]['run']}/stream", before[1][0]) as found:
        assert (await up_to(found, "run_succeeded"))[-1] == before[-1]

    with unmounted(folder_url):
        for path in ("events", "transcript", f"files/{name}"):
            status, kind, message = error_of(await http.get(f"/v1/sessions/s/{path}"))
            assert (status, kind) == (503, "unavailable")
            assert message.startswith("The archive is away") and "file:" not in message
        watching = frames(http, "/v1/sessions/s/stream")
        found = await watching.__aenter__()
        body_of(await http.post("/v1/sessions/s/prompts", json={"agent": "reader", "text": "again"}), 202)
    assert await up_to(found, "run_succeeded") == before
    assert text_in(await up_to(found, "run_succeeded")) == "Got again"
    await watching.__aexit__(None, None, None)


async def test_damage_gives_no_files_name_away(name, gateway, folder_url):
    [segment], [file] = segments_in(folder_url), files_in(folder_url)
    delete_object(folder_url, segment)
    overwrite_object(folder_url, file, b"altered")
    http = await gateway()

    for path in ("events", f"files/{name}"):
        status, kind, message = error_of(await http.get(f"/v1/sessions/s/{path}"))
        assert (status, kind) == (500, "storage") and "archive" in message and name not in message
