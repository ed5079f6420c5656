from tests.support.models import echo
from tests.wakeline.gateway.http_helpers import body_of, error_of, limited, result_of
from wakeline import Agent

PATH = "/v1/schedules/acme%2Fdigest"
BODY = {"cron": "0 0 1 1 *", "agent": "a", "text": "go", "catch_up": 0}


async def test_a_schedule_is_managed_over_http(http, serve):
    await serve(Agent("a", model=echo()))
    added = body_of(await http.put(PATH, json=BODY))
    assert (added["name"], added["next"][4:]) == ("acme/digest", "-01-01T00:00:00Z")
    assert body_of(await http.post(f"{PATH}/pause"))["status"] == "paused"
    assert body_of(await http.post(f"{PATH}/resume")) == added
    fired = body_of(await http.post(f"{PATH}/fire"), 202)
    assert (await result_of(http, fired["run"], fired["session"]))["text"] == "go"
    assert [each["run"] for each in body_of(await http.get("/v1/schedules"))] == [fired["run"]]
    assert (await http.delete(PATH)).status_code == 204
    assert error_of(await http.post(f"{PATH}/fire"))[0] == 404


async def test_bad_schedules_and_limited_tokens_are_refused(http):
    status, _, message = error_of(await http.put(PATH, json=BODY | {"timezone": "Oslo"}))
    assert (status, "IANA" in message) == (400, True)
    headers = await limited(http, "send", "read", "delete", agent="a")
    calls = [("GET", "/v1/schedules"), ("PUT", PATH), ("DELETE", PATH)]
    for method, path in calls + [("POST", f"{PATH}/{each}") for each in ("pause", "resume", "fire")]:
        assert error_of(await http.request(method, path, headers=headers))[0] == 403
