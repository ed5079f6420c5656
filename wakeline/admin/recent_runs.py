"""Sums up each agent's latest runs by version, so that two versions are judged over the same period."""

import statistics
from collections import Counter, defaultdict

from msgspec import Struct

from wakeline.client import listings
from wakeline.client.connection import Connection
from wakeline.kernel.log.formats import BASE_FORMAT
from wakeline.projections.runs import RunFilter, RunInfo
from wakeline.store.shared import agents

_RUNS = 500


class Recent(Struct):
    """Of the runs that have ended. `tokens` and `usd` are means; `usd` is null if a price is unknown."""

    runs: int
    failures: dict[str, int]
    tool_errors: int
    median_ms: float
    tokens: float
    usd: float | None


async def by_version(connection: Connection) -> dict[str, Recent]:
    store, ended = await connection.store(), defaultdict(list)
    for agent in await agents.names(store) if store.format >= BASE_FORMAT else ():
        for row in await listings.page_of_matches(connection, RunFilter(agent=agent), _RUNS, None):
            if row.ended and row.version:
                ended[row.version].append(row)
    return {version: _summed(rows) for version, rows in ended.items()}


def _summed(rows: list[RunInfo]) -> Recent:
    used = [row.usage for row in rows if row.usage.input_tokens or row.usage.output_tokens]
    is_priced = used and all(each.usd is not None for each in used)
    return Recent(
        runs=len(rows),
        failures=dict(Counter(row.failure_kind for row in rows if row.failure_kind).most_common()),
        tool_errors=sum(any("error" in outcomes for outcomes in row.tools.values()) for row in rows),
        median_ms=statistics.median((row.ended - row.started).total_seconds() for row in rows if row.ended)
        * 1000,
        tokens=sum(each.input_tokens + each.output_tokens for each in used) / len(rows),
        usd=sum(each.usd or 0 for each in used) / len(rows) if is_priced else None,
    )
