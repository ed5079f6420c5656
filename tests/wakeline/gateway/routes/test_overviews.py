"""The routes behind the inspector's lists and its Pool page."""

from tests.support.models import echo
from tests.support.receiver import Receiver
from tests.support.waiting import outcome, until
from tests.wakeline.gateway.http_helpers import limited
from wakeline import Agent
from wakeline.admin import latest_sessions
from wakeline.gateway.routes import overviews
from wakeline.kernel.types.times import ms_of
from wakeline.store.shared import run_index

DATA = "/inspector/data"


async def test_they_need_the_full_token_and_refuse_bad_input(http):
    reader = await limited(http, "read")
    for route in overviews.ROUTES:
        [method], [path] = route.http_methods, route.paths
        assert (await http.request(method, path, headers=reader)).status_code == 403
    assert DATA not in (await http.get("/openapi.json")).text

    for path, body, problem in (
        ("retryable", {"filters": {}}, "Set a filter"),
        ("search", {"filters": {"colour": "red"}}, "no filter 'colour'"),
        ("retry", {"runs": [], "rate": 0}, "rate"),
    ):
        response = await http.post(f"{DATA}/runs/{path}", json=body)
        assert (response.status_code, problem in response.json()["error"]["message"]) == (400, True)


async def test_sessions_that_the_index_of_activity_lacks_come_last(serve, client, store, http, monkeypatch):
    monkeypatch.setattr(latest_sessions, "_FEW", 1)
    await serve(Agent("a", model=echo()))
    await client.create("empty")
    await outcome(client, "a", "go", session="old")
    [old] = await client.sessions(order="activity")
    await until(lambda: store.clock.now_ms() > ms_of(old.updated) + 50)
    for session in "bac":
        await outcome(client, "a", "go", session=session)
    recent = [each.session for each in await client.sessions(order="activity")][:3]
    await run_index.trim(store, store.keys.run_indexes, ms_of(old.updated) + 1)

    found, query = [], {"limit": 1}
    while query.get("after", True):
        page = (await http.get(f"{DATA}/latest", params=query)).json()
        found += [each["session"] for each in page["sessions"]]
        query["after"] = page["after"]

    assert (found[:3], sorted(found[3:])) == (recent, ["empty", "old"])


async def test_a_webhook_is_failing_before_it_has_given_anything_up(serve, client, http):
    async def failing():
        return (await http.get(f"{DATA}/webhooks")).json()

    async with Receiver() as receiver:
        receiver.answer = 500
        await serve(Agent("a", model=echo()), webhooks=[receiver.webhook("crm")])
        await outcome(client, "a", "go", reply_to="crm")

        [row] = await until(failing)

    assert (row["name"], row["retrying"], row["dead"]) == ("crm", 1, 0)
