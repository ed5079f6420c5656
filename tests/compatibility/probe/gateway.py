"""The gateway's frames, and each kind of its errors."""

import contextlib
import json

import httpx
import msgspec

from tests.compatibility.portable import WAIT_SECONDS, outcome, until
from tests.compatibility.probe.facts import envelope

_HI = {"agent": "desk", "text": "Hi"}


@contextlib.asynccontextmanager
async def connected(address, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with httpx.AsyncClient(base_url=address, headers=headers, timeout=WAIT_SECONDS) as http:

        async def is_up():
            with contextlib.suppress(httpx.ConnectError):
                return await http.get("/healthz")

        await until(is_up)
        yield http


class Gateway:
    """Each public method is a scene. The sessions that they do not make are from commands.py."""

    def __init__(self, facts, http, client):
        self._facts, self._http, self._client = facts, http, client

    async def _error(self, cause, method, path, *, http=None, **request):
        answer = await (http or self._http).request(method, path, **request)
        assert answer.is_error, f"{cause}: {answer.status_code} {answer.text}"
        body = answer.json()
        owner = f"error {answer.status_code} {body['error']['kind']}"
        self._facts.see(owner, body)
        self._facts.note(owner, f"for {cause}")
        self._facts.note(owner, answer.headers["content-type"].partition(";")[0])
        for header in {"allow", "retry-after", "www-authenticate"} & {*answer.headers}:
            self._facts.note(owner, f"header {header}")

    async def _token(self, **grant):
        answer = await self._http.post("/v1/tokens", json={"rights": ["read"], **grant})
        return {"Authorization": f"Bearer {answer.json()['token']}"}

    async def _frames(self, title, path, method="GET", **request):
        """Yields each frame's id and data."""
        async with self._http.stream(method, path, **request) as answer:
            self._facts.note(
                title, f"{answer.status_code} {answer.headers['content-type'].partition(';')[0]}"
            )
            frame = {}
            async for line in answer.aiter_lines():
                name, _, value = line.partition(": ")
                if name:
                    frame[name] = value
                elif not line and frame:
                    if "data" in frame:
                        yield self._see(title, frame)
                    else:
                        self._facts.note(title, f"a frame of lines({', '.join(sorted(frame))})")
                    frame = {}

    def _see(self, title, frame):
        data = json.loads(frame["data"])
        is_event = "seq" in data
        owner = f"{title}, {'event' if is_event else data['type']}"
        self._facts.see(owner, envelope(data) if is_event else data)
        # With no `event` line, a browser hands the frame to `onmessage`.
        self._facts.note(owner, f"lines({', '.join(sorted(frame))})")
        self._facts.note(owner, f"named {frame.get('event', 'message')}")
        if "cursor" in data:
            self._facts.note(owner, "id is the cursor" if frame["id"] == data["cursor"] else "another id")
        return frame.get("id"), data

    async def begin(self):
        """What takes a second or two to come about."""
        self._brief = await self._token(session="plain", seconds=1)
        self._flaky = await self._client.send("flaky", "Hi", session="flaky")

    async def run_streams(self):
        rich = await outcome(self._client, "desk", "rich", session="streamed")
        [parked], title = await self._client.approvals("parked"), "frame of a run"
        failed = await outcome(self._client, "desk", "fail", session="streamed")
        for session, run in (
            ("flaky", self._flaky.id),
            ("streamed", rich.run),
            ("streamed", failed.run),
            ("parked", parked.run),
        ):
            path = f"/v1/sessions/{session}/runs/{run}/stream"
            frames = [each async for each in self._frames(title, path)]
            cursor, last = frames[-1]
            again = await self._http.get(path, headers={"Last-Event-ID": cursor})
            self._facts.note(title, f"{again.status_code} after {last['type']}")
            logged = json.loads(msgspec.json.encode(await self._client.events(session)))
            is_same = all(data in logged for _, data in frames if "seq" in data)
            self._facts.note(f"{title}, event", "data is an event's JSON" if is_same else "other data")

    async def session_streams(self):
        """Each is read to its last outcome, and then ends because its session is deleted."""
        for session, headers in (
            ("flaky", {}),
            ("streamed", {}),
            ("chosen", await self._token(session="chosen")),
        ):
            last = [event for event in await self._client.events(session) if event.type != "commit"][-1]
            async for _, data in self._frames(
                "frame of a session", f"/v1/sessions/{session}/stream", headers=headers
            ):
                if data.get("seq") == last.seq:
                    await self._client.delete(session)

    async def ag_ui(self):
        for text in ("rich", "refund", "fail"):
            body = {
                "threadId": f"ag-ui {text}",
                "runId": "r",
                "messages": [{"id": "m", "role": "user", "content": text}],
            }
            async for _ in self._frames("frame of AG-UI", "/v1/agents/desk/ag-ui", "POST", json=body):
                pass

    async def bad_requests(self):
        error, prompts = self._error, "/v1/sessions/plain/prompts"
        await error("a body that is not JSON", "POST", prompts, content="{")
        await error("no body", "POST", prompts)
        await error("an unknown field", "POST", prompts, json=_HI | {"odd": 1})
        await error("an unknown query parameter", "GET", "/v1/sessions?odd=1")
        await error("another method", "PATCH", prompts)
        await error("an empty prompt", "POST", prompts, json=_HI | {"text": ""})
        await error("a long prompt", "POST", prompts, json=_HI | {"text": "a" * 12_000})
        await error("a long body", "POST", prompts, json=_HI | {"text": "a" * 90_000})
        deep = '{"agent": "desk", "text": "Hi", "context": {"a": ' + "[" * 20_000 + "]" * 20_000 + "}}"
        await error("a deep body", "POST", prompts, content=deep)
        await error("a route", "GET", "/v1/odd")
        await error("a session", "GET", "/v1/sessions/odd/events")
        await error("a run", "GET", "/v1/sessions/plain/runs/odd")
        await error("a call", "POST", "/v1/sessions/plain/calls/odd/approve")
        await error("a branch", "POST", "/v1/sessions/plain/branches/b9/commit")
        await error("a cursor", "GET", "/v1/sessions/plain/stream?after=odd")

    async def conflicts(self):
        error, keyed = self._error, {"Idempotency-Key": "k"}
        await error(
            "a session with a run", "POST", "/v1/sessions/held/prompts", json=_HI | {"on_busy": "reject"}
        )
        await error("a key of another prompt", "POST", "/v1/sessions/held/prompts", json=_HI, headers=keyed)
        await error("a session that exists", "PUT", "/v1/sessions/plain")
        await outcome(self._client, "desk", "Hi", session="gone", key="k")
        await self._client.delete("gone")
        await error(
            "a key of a deleted session", "POST", "/v1/sessions/gone/prompts", json=_HI, headers=keyed
        )
        await error("a discarded variant", "POST", "/v1/sessions/variants/branches/b2/commit")
        run = await self._client.try_variants("desk", "Hi", variants=[{}, {}], session="stale")
        await run.result(WAIT_SECONDS)
        await outcome(self._client, "desk", "Hi", session="stale")
        await error("a variant of an earlier turn", "POST", "/v1/sessions/stale/branches/b1/commit")

    async def access(self):
        error, events = self._error, "/v1/sessions/plain/events"

        async def has_expired():
            return (await self._http.get(events, headers=self._brief)).is_error

        await error("no token", "GET", events, headers={"Authorization": ""})
        await error("another session", "GET", events, headers=await self._token(session="other"))
        await error("a right", "DELETE", "/v1/sessions/plain", headers=await self._token(session="plain"))
        await until(has_expired)
        await error("an old token", "GET", events, headers=self._brief)

    async def faulty(self, http):
        """This gateway has no token, and is that of faulty.py."""
        await self._error("a bug", "GET", "/v1/sessions/plain/transcript", http=http)
        grant = {"session": "plain", "rights": ["read"]}
        await self._error("a gateway with no token", "POST", "/v1/tokens", json=grant, http=http)

    async def without_redis(self):
        await self._error("a probe with no Redis", "GET", "/readyz")
        await self._error("a prompt with no Redis", "POST", "/v1/prompts", json=_HI)

    async def after_damage(self):
        await self._error("a damaged log", "GET", "/v1/sessions/rich/events")
        async for _ in self._frames("frame of a session", "/v1/sessions/rich/stream"):
            pass
        await self._error("a key of another type", "GET", "/v1/dead")
