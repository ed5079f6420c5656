"""What the inspector's lists and its Pool page read. All need the full token, and none is a promise."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator
from typing import Annotated, Any, get_args

from litestar import get, post
from litestar.params import FromQuery, JSONBody
from litestar.response import Stream
from msgspec import Meta, Struct

from wakeline.admin import bulk_retry, health, recent_runs
from wakeline.admin.latest_sessions import SessionPage, latest_sessions
from wakeline.client import listings
from wakeline.gateway.auth.access import Caller
from wakeline.gateway.bodies import Body
from wakeline.gateway.errors import Error, bad_request
from wakeline.gateway.routes.reads import After, Limit
from wakeline.gateway.routes.streams import MEDIA_TYPE, Relay, frame_of
from wakeline.gateway.routing import TheCaller, TheGateway, needs
from wakeline.gateway.state import GatewayState
from wakeline.kernel.admission.checks import check_name
from wakeline.kernel.types.errors import SetupError, Unavailable
from wakeline.kernel.types.failures import FailureKind
from wakeline.projections.runs import OUTCOMES, STATUSES, RunFilter

_DATA = "/inspector/data"
_UNLISTED: dict[str, Any] = {"include_in_schema": False, **needs()}
_PULSE_SECONDS = 2
_RUNS_A_PAGE = 50


class SearchBody(Body):
    filters: dict[str, str]
    after: str | None = None


class RetryBody(Body):
    runs: Annotated[list[tuple[str, str]], Meta(max_length=50)]
    rate: Annotated[float, Meta(ge=0.1)]


class PoolHealth(Struct):
    memory: health.Memory | None
    archive: health.Archive | None
    recent: dict[str, recent_runs.Recent]


@get(f"{_DATA}/pulse", status_code=204, **_UNLISTED)
async def pulse(gateway: TheGateway) -> None:
    """Answers soon, also if Redis hangs."""
    try:
        async with asyncio.timeout(_PULSE_SECONDS):
            await gateway.connection.ping()
    except TimeoutError:
        raise Unavailable(f"Redis has not answered within {_PULSE_SECONDS} s.") from None


@get(f"{_DATA}/latest", **_UNLISTED)
async def latest(
    gateway: TheGateway,
    prefix: FromQuery[str] = "",
    status: FromQuery[str | None] = None,
    after: After = None,
    limit: Limit = 100,
) -> SessionPage:
    if prefix:
        check_name("prefix", prefix, gateway.limits.max_session_id_bytes)
    return await latest_sessions(gateway.connection, prefix, status, after, limit)


@get(f"{_DATA}/runs/choices", **_UNLISTED)
async def run_choices() -> dict[str, tuple[str, ...]]:
    return {"status": STATUSES, "failure": get_args(FailureKind), "outcome": OUTCOMES}


@post(f"{_DATA}/runs/search", status_code=200, media_type=MEDIA_TYPE, **_UNLISTED)
async def search_runs(gateway: TheGateway, caller: TheCaller, data: JSONBody[SearchBody]) -> Stream:
    """Tells how many runs it has `searched`, again and again, and then a page as its `result`."""
    connection, wanted = gateway.connection, await _filter(gateway, data.filters)

    async def steps() -> AsyncGenerator[object, None]:
        may_lack, found, searched = await listings.may_lack_runs(connection), [], 0
        async with contextlib.aclosing(listings.matching_runs(connection, wanted, data.after)) as rounds:
            async for rows, count in rounds:
                found += rows
                if len(found) > _RUNS_A_PAGE:
                    break
                yield {"searched": (searched := searched + count)}
        page = {"runs": found[:_RUNS_A_PAGE], "has_more": len(found) > _RUNS_A_PAGE, "may_lack": may_lack}
        yield {"result": page}

    return _streamed(gateway, caller, steps())


@post(f"{_DATA}/runs/retryable", status_code=200, media_type=MEDIA_TYPE, **_UNLISTED)
async def retryable_runs(gateway: TheGateway, caller: TheCaller, data: JSONBody[SearchBody]) -> Stream:
    """As the search. Its `result` has all the runs that `wakeline retry` would take, the oldest first."""
    connection, wanted = gateway.connection, await _filter(gateway, data.filters)
    if wanted == RunFilter():
        raise bad_request("Set a filter first. With none, the last run of every session would be retried.")

    async def steps() -> AsyncGenerator[object, None]:
        may_lack, choice, searched = await listings.may_lack_runs(connection), bulk_retry.Choice(), 0
        async with contextlib.aclosing(listings.matching_runs(connection, wanted, data.after)) as rounds:
            async for rows, count in rounds:
                await choice.add(connection, rows)
                yield {"searched": (searched := searched + count)}
        result = {"runs": choice.runs[::-1], "passed": dict(choice.passed), "may_lack": may_lack}
        yield {"result": result | {"rate": bulk_retry.DEFAULT_RATE}}

    return _streamed(gateway, caller, steps())


@post(f"{_DATA}/runs/retry", status_code=200, **_UNLISTED)
async def retry_runs(gateway: TheGateway, data: JSONBody[RetryBody]) -> list[bulk_retry.Retry]:
    """A few at a time, so that nothing goes on once the page stops asking. An outage cuts the list short."""
    done: list[bulk_retry.Retry] = []
    try:
        async for each in bulk_retry.retry_each(gateway.client, data.runs, data.rate):
            done.append(each)
    except Unavailable:
        if not done:
            raise
    return done


@get(f"{_DATA}/pool", **_UNLISTED)
async def pool_health(gateway: TheGateway) -> PoolHealth:
    """It costs more than the other reads of the pool."""
    reads = health.memory(gateway.connection), health.archive(gateway.connection)
    return PoolHealth(*await asyncio.gather(*reads, recent_runs.by_version(gateway.connection)))


@get(f"{_DATA}/webhooks", **_UNLISTED)
async def failing_webhooks(gateway: TheGateway) -> list[health.FailingWebhook]:
    return await health.failing_webhooks(gateway.connection)


async def _filter(gateway: GatewayState, given: dict[str, str]) -> RunFilter:
    if unknown := given.keys() - RunFilter.__struct_fields__:
        raise bad_request(f"Runs have no filter {min(unknown)[:80]!r}.")
    now_ms = await gateway.connection.now_ms()
    try:
        return listings.filter_of(now_ms, given, '"{}"')
    except SetupError as error:
        raise bad_request(str(error)) from None


def _streamed(gateway: GatewayState, caller: Caller, steps: AsyncGenerator[object, None]) -> Stream:
    async def frames() -> AsyncGenerator[bytes, None]:
        async with contextlib.aclosing(steps):
            async for step in steps:
                yield frame_of(step)

    return Relay(gateway, caller, frames(), lambda problem: frame_of(Error(problem))).response()


ROUTES = (pulse, latest, run_choices, search_runs, retryable_runs, retry_runs, pool_health, failing_webhooks)
