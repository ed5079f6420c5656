"""The gateway's share of the metrics."""

from tests.support.servers import RedisServer
from wakeline import Agent
from wakeline.testing import ScriptedModel


async def test_it_tells_the_backlog_of_a_pool_with_no_worker(http, serve, client):
    await (await serve(Agent("a", model=ScriptedModel([])))).__aexit__()
    for agent in ("a", "a", "made-up"):
        await client.send(agent, "x")

    page = (await http.get("/metrics")).text

    assert 'wakeline_backlog_sessions{agent="a"} 2.0' in page
    assert 'wakeline_backlog_sessions{agent="(unknown)"} 1.0' in page
    assert 'wakeline_http_requests_total{route="events",status="503"} 0.0' in page
    assert ("wakeline_redis_up 1.0" in page, "made-up" in page) == (True, False)


async def test_the_page_comes_while_redis_is_away(gateway):
    with RedisServer() as server:
        http = await gateway(url=server.url)
        assert "wakeline_approvals_waiting 0.0" in (await http.get("/metrics")).text

    page = (await http.get("/metrics")).text

    assert "wakeline_redis_up 0.0" in page
    assert "\nwakeline_approvals_waiting " not in page
