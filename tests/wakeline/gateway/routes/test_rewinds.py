"""Rewinds and retries over HTTP."""

import pytest

from tests.support.waiting import logged
from tests.wakeline.gateway.http_helpers import ask, body_of, error_of, limited, result_of
from tests.workers.rewinds.shop import Shop


@pytest.fixture
async def shop(serve, http):
    await serve((shop := Shop()).agent(), shop.agent("other"))
    await ask(http, "shop", context={"admin": True}, tenant="staff", overrides={"temperature": 1})
    return shop


async def test_a_retry_and_a_rewind(http, shop):
    run = body_of(await http.post("/v1/sessions/s/retry"), 202)["run"]
    assert ((await result_of(http, run))["text"], shop.paid) == ("receipt 1", [1])
    assert body_of(await http.post("/v1/sessions/s/rewind", json={"at": 0})) == {"session": "s"}
    assert "receipt" not in (await http.get("/v1/sessions/s/transcript")).text
    assert error_of(await http.post("/v1/sessions/s/rewind", json={"at": -1}))[0] == 400
    assert error_of(await http.post("/v1/sessions/s/retry", json={"run": "run_0"}))[0] == 404


async def test_a_limited_token_retries_with_its_own_rights_and_sees_no_records(http, client, shop):
    token = await limited(http, "send", "read", agent="shop", context={"user": "ann"})
    await result_of(http, body_of(await http.post("/v1/sessions/s/retry", headers=token), 202)["run"])
    prompt, started = (await logged(client, "s", "user_message", "run_started"))[2:]
    assert (prompt.context, started.tenant, started.plan.overrides) == ({"user": "ann"}, None, None)
    shown = (await http.get("/v1/sessions/s/events", headers=token)).text
    assert ("session_rewound" in shown, '"records"' in shown, "admin" in shown) == (True, False, False)


@pytest.mark.parametrize(
    ("rights", "fields", "body", "status"),
    [
        (["read"], {}, {}, 403),
        (["send"], {"agent": "other"}, {}, 403),
        (["send"], {"agent": "shop", "session": "t"}, {}, 403),
        (["send"], {"agent": "shop"}, {"reply_to": "crm"}, 403),
        (["send"], {"agent": "shop", "max_stored_bytes": 1000}, {}, 429),
    ],
)
async def test_a_limited_token_is_held_to_its_grant(http, client, shop, rights, fields, body, status):
    token = await limited(http, *rights, **fields)
    assert error_of(await http.post("/v1/sessions/s/retry", json=body, headers=token))[0] == status
    assert await logged(client, "s", "session_rewound") == []
