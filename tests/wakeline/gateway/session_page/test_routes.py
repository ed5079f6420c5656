import base64
import json

import pytest

from tests.support.models import echo
from tests.support.waiting import outcome, until
from tests.wakeline.gateway.http_helpers import error_of, limited
from tests.workers.rewinds.shop import Shop
from wakeline import Agent, Limits

DATA = "/inspector/data/sessions/s"


async def caught_up(http, last_id=None):
    """The frames up to the first that is live or an error, and the last id."""
    frames, headers = [], {"Last-Event-ID": last_id} if last_id else {}
    async with http.stream("GET", f"{DATA}/feed", headers=headers) as response:
        async for line in response.aiter_lines():
            last_id = line[4:] if line.startswith("id: ") else last_id
            if line.startswith("data: "):
                frames.append(json.loads(line[6:]))
                if frames[-1].keys() & {"is_live", "error"}:
                    break
    return frames, last_id


async def new_run(client, old):
    [row] = await client.sessions()
    return row.run != old and row.run


def all_of(frames, name):
    return [each for frame in frames for each in frame.get(name, ())]


async def test_a_page_that_comes_back_gets_the_rest_or_is_told_to_start_again(serve, client, http):
    await serve(Agent("a", model=echo()))
    await outcome(client, "a", "one " * 100_000, session="s")
    first, last_id = await caught_up(http)
    await outcome(client, "a", "*two*", session="s")

    rest, _ = await caught_up(http, last_id)

    whole, _ = await caught_up(http)
    for name in ("events", "entries", "rows"):
        assert all_of(first + rest, name) == all_of(whole, name)
    assert len(first) > 2
    assert [each["blocks"] for each in all_of(rest, "entries") if each["type"] == "reply"] == [
        [["p", [["em", ["two"], ""]], ""]]
    ]
    [lost], _ = await caught_up(http, f"{last_id}0")
    assert lost["error"]["kind"] == "not_found"


async def test_a_rewind_is_stored_once_and_only_as_it_was_reviewed(serve, client, http):
    shop = Shop()
    await serve(shop.agent())
    await outcome(client, "shop", "pay", session="s", tenant="acme")
    edit = {"at": 1, "agent": "shop", "text": "pay, please"}
    stale = (await http.post(f"{DATA}/rewind", json=edit)).json()
    second = await outcome(client, "shop", "pay more", session="s")

    refusal = await http.post(f"{DATA}/rewind", json=edit | {"end": stale["end"]})

    assert error_of(refusal)[:2] == (409, "busy")
    review = (await http.post(f"{DATA}/rewind", json=edit)).json()
    assert (len(stale["effects"]), len(review["effects"])) == (1, 2)
    too_long = {"text": "x" * (Limits().max_prompt_bytes + 1), "end": review["end"]}
    assert error_of(await http.post(f"{DATA}/rewind", json=edit | too_long))[:2] == (413, "limit")
    await http.post(f"{DATA}/rewind", json=edit | {"end": review["end"]})
    await (await client.run("s", await until(lambda: new_run(client, second.run)))).result(30)
    assert error_of(await http.post(f"{DATA}/rewind", json=edit | {"end": review["end"]}))[0] == 409
    assert ((await client.transcript("s"))[0].text.endswith("pay, please"), shop.paid) == (True, [1, 1])
    assert [each.tenant for each in await client.events("s") if each.type == "run_started"][-1] == "acme"


@pytest.mark.parametrize("body", [{"text": "Hello"}, {"at": 1, "run": "r"}])
async def test_a_rewind_with_a_field_that_it_cannot_use_is_refused(http, client, body):
    await client.create("s", history=[{"role": "user", "content": "Hi"}])

    _, kind, message = error_of(await http.post(f"{DATA}/rewind", json=body))

    assert kind == "invalid_prompt" and "`at`" in message


@pytest.mark.parametrize(
    ("name", "kind", "media_type"), [("a.PNG", "image", "image/png"), ("Makefile", "file", "text/plain")]
)
async def test_an_attachment_is_typed_as_on_the_command_line(http, name, kind, media_type):
    body = {"name": name, "data": base64.b64encode(b"all:").decode()}

    block = (await http.post("/inspector/data/attachments", json=body)).json()

    assert (block["type"], block["media_type"], block["data"]) == (kind, media_type, body["data"])


async def test_a_limited_token_reaches_none_of_them(client, http):
    await client.create("s")
    headers = await limited(http, "read", "send", agent="a")

    for method, path in (("GET", DATA), ("GET", f"{DATA}/feed"), ("POST", f"{DATA}/rewind")):
        assert error_of(await http.request(method, path, headers=headers))[:2] == (403, "forbidden")
