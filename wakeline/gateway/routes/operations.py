"""The routes for operators and for backends: health, metrics, and limited tokens."""

import asyncio
import math
import time
from datetime import UTC, datetime

from litestar import get, post
from litestar.params import JSONBody
from prometheus_client import generate_latest

from wakeline.admin.pool import refresh_gauges
from wakeline.gateway.auth.grants import Grant
from wakeline.gateway.bodies import Health, Token, TokenBody
from wakeline.gateway.errors import Rejected, bad_request
from wakeline.gateway.routing import TheGateway, needs
from wakeline.kernel.admission import checks
from wakeline.kernel.admission.run_options import budget_of
from wakeline.kernel.types.errors import WakelineError
from wakeline.workers.metrics.exposition import WithoutCreated

_MAX_TOKEN_LENGTH = 4000
"""Proxies commonly take 8 kB of headers."""
_READING_SECONDS = 4
"""Prometheus gives a scrape 10 s, and the page must come while Redis is away too."""


@get("/healthz", security=[], **needs("nothing"))
async def healthz() -> Health:
    """The process is alive."""
    return Health("ok")


@get("/readyz", security=[], **needs("nothing"))
async def readyz(gateway: TheGateway) -> Health:
    """Redis answers, and the gateway is not draining."""
    if gateway.is_draining:
        raise Rejected(503, "unavailable", "The gateway is draining. Use another.")
    await gateway.connection.ping()
    return Health("ready")


@get("/metrics", media_type="text/plain; version=0.0.4", **needs())
async def metrics(gateway: TheGateway) -> str:
    """The gateway's own metrics and the pool-wide gauges, for Prometheus."""
    try:
        async with asyncio.timeout(_READING_SECONDS):
            await refresh_gauges(gateway.connection, gateway.pool)
    except (WakelineError, TimeoutError):
        gateway.pool.forget()
    return generate_latest(WithoutCreated(gateway.registry)).decode()


@post("/v1/tokens", status_code=201, **needs())
async def issue_token(gateway: TheGateway, data: JSONBody[TokenBody]) -> Token:
    """Issue a short-lived token for a browser, limited to a session or a prefix.

    The body:

    - `session`, or `prefix` for all sessions whose ids start with it, is what the token reaches. None of the
      `rights` includes another. `user` is logged as `by` with its decisions.
    - `send` needs `agent`, the only one that the token may prompt. Its prompts then have this `context`,
      `tenant`, `priority` and `budget`. The context is `{}` by default, and never the session's last. The
      budget is for each run that it starts or resumes, and replaces the agent's.
    - `seconds` is its life. Its streams end when it expires.

    What its holder may do:

    - It cannot set `context`, `budget`, `tenant`, `priority`, `overrides`, `version`, `resolver`, `reply_to`
      or `by`. A prompt's `at` must come before the token expires.
    - With `send` it may cancel any run in its reach, even your backend's delayed prompt. It may rewind to any
      event, and so to an earlier agent state, and declare client tools, whose descriptions the model reads.
    - It may have 1,000 requests open at one gateway, streams included, or a quarter of the gateway's
      connections if that is fewer. The next gets 429.

    What it sees:

    - It does not see instructions, skill text, `context`, hooks' descriptions, summaries, a rewind's records,
      the text of drafts and shadows, an event's `worker`, or `data` in `signal_received`. Of a failure it
      sees the kind, and the message only for `invalid_prompt`, since a message may quote a request.
    - It does see thinking, tool calls and workflows' steps with their arguments, progress and results, why a
      delegate failed, variants' answers, delayed prompts, signals' names, and whatever the model repeats. A
      signal's data becomes a call's result, from which an `after_tool` hook can take secrets.

    What it may store:

    - Its prompts, forks, rewinds, signals and decisions count towards `max_stored_bytes`, through the chat
      protocols too. Each counts as its stored JSON, plus 1 KiB. Replies and tools' results do not count.
    - A request that would pass the limit gets 429. The token can still read, cancel, and send decisions of up
      to 15 KiB. Deleting a session gives nothing back.
    - A request that is refused, or repeated under its key, is free. One that got 503 in an outage may count.
    - All gateways share the count, in Redis, until an hour after the token expires. A `volatile-*` eviction
      policy may reset it.

    The token is encrypted and signed with a key that is made from the full token and the namespace.
    """
    if gateway.auth.cipher is None:
        raise Rejected(409, "no_token", "Limited tokens are signed with the full one. Set WAKELINE_TOKEN.")
    if (data.session is None) == (data.prefix is None):
        raise bad_request("Give either `session` or `prefix`.")
    is_for_prompts = data.context or (data.tenant, data.priority, data.budget) != (None, None, None)
    if ("send" in data.rights) != (data.agent is not None) or (is_for_prompts and data.agent is None):
        raise bad_request(
            "The right to send needs an `agent`. "
            "Only with it do `agent`, `context`, `tenant`, `priority` and `budget` apply."
        )
    field, scope = ("session", data.session) if data.prefix is None else ("prefix", data.prefix)
    grant = Grant(
        scope=checks.check_name(field, scope, gateway.limits.max_session_id_bytes),
        is_prefix=data.prefix is not None,
        rights=tuple(dict.fromkeys(data.rights)),
        expires=math.ceil(time.time()) + data.seconds,
        agent=None if data.agent is None else checks.check_agent(data.agent),
        context=checks.checked_json("context", data.context or {}, gateway.limits),
        tenant=checks.check_tenant(data.tenant),
        priority=checks.check_priority(data.priority) or None,
        user=None if data.user is None else checks.check_name("user", data.user),
        budget=budget_of(data.budget),
        max_stored_bytes=data.max_stored_bytes,
    )
    if len(token := gateway.auth.cipher.encrypt(grant)) > _MAX_TOKEN_LENGTH:
        raise Rejected(413, "limit", f"The token would pass {_MAX_TOKEN_LENGTH:,} bytes. Shorten `context`.")
    return Token(token, datetime.fromtimestamp(grant.expires, UTC))


ROUTES = (healthz, readyz, metrics, issue_token)
