"""Calls a gateway as a web app would."""

import contextlib
import json

from httpx_sse import aconnect_sse

TOKEN = "a-long-random-text"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def body_of(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def error_of(response):
    """The status, the kind and the message. Every error has this shape."""
    [(name, error)] = response.json().items()
    assert (name, list(error)) == ("error", ["kind", "message"])
    return response.status_code, error["kind"], error["message"]


async def limited(http, *rights, **fields):
    """The headers of a limited token, by default for the session `s`."""
    fields = fields if "prefix" in fields else {"session": "s"} | fields
    return bearer(body_of(await http.post("/v1/tokens", json={"rights": rights, **fields}), 201)["token"])


async def ask(http, agent, text="go", session="s", headers=None, **fields):
    """Send a prompt, and wait for its result."""
    path = f"/v1/sessions/{session}"
    sent = await http.post(f"{path}/prompts", json={"agent": agent, "text": text, **fields}, headers=headers)
    return await result_of(http, body_of(sent, 202)["run"], session)


async def result_of(http, run, session="s"):
    return body_of(await http.get(f"/v1/sessions/{session}/runs/{run}?wait=30"))


@contextlib.asynccontextmanager
async def frames(http, path, cursor=None, headers=None):
    """Yields an iterator of each frame's id and data."""
    headers = (headers or {}) | ({"Last-Event-ID": cursor} if cursor else {})
    async with aconnect_sse(http, "GET", path, headers=headers) as source:
        assert source.response.status_code == 200, await source.response.aread()
        yield ((each.id, json.loads(each.data)) async for each in source.aiter_sse() if each.data)


async def up_to(found, kind):
    """The frames through the next of this type."""
    seen = []
    while not seen or seen[-1][1]["type"] != kind:
        seen.append(await anext(found))
    return seen


def text_in(seen):
    return "".join(data["text"] for _, data in seen if data["type"] == "delta")
