"""A run's row as stored. It is short, since there is one for every run."""

import base64
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import msgspec

from wakeline.kernel.types.messages import Usage
from wakeline.kernel.types.times import ms_of, time_of
from wakeline.projections.runs import OUTCOMES, STATUSES, RunFilter, RunInfo, cursor_of
from wakeline.store.shared.run_index import Record, term

_USUAL_ID = re.compile(r"run_((?:[0-9a-f]{2})+)")
_STATUSES = {status[0]: status for status in STATUSES}
STATUS_TERMS = list(_STATUSES)
"""Each run is on exactly one of these timelines."""

_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder().decode


def short_id(session: str, run: str) -> str:
    if usual := _USUAL_ID.fullmatch(run):
        return base64.b64encode(bytes.fromhex(usual[1])).decode().rstrip("=")
    return "." + hashlib.sha256(_encode((session, run))).hexdigest()[:16]


def run_id(short: str) -> str | None:
    """None for an id of another form, which is stored in full."""
    return None if short[:1] in ("", ".") else f"run_{base64.b64decode(short + '==').hex()}"


def terms_of(wanted: RunFilter) -> list[str]:
    """Timelines that each have all the matching runs."""
    return _terms(wanted.status, wanted.agent, wanted.tenant, wanted.failure, [wanted.outcome])


def encode(rows: Iterable[RunInfo], *more_terms: str) -> dict[str, Record]:
    return {short_id(row.session, row.run): _record(row, more_terms) for row in rows}


def decode(id: str, record: Record) -> RunInfo:
    session, seq, agent, version, usage, tools, *rare = _decode(record.data)
    tenant, failure_kind, parent, run = (rare + [None] * 4)[:4]
    run = run or run_id(id) or ""
    usage[4:5] = map(bool, usage[4:5])
    return RunInfo(
        session=session,
        run=run,
        agent=agent,
        version=version,
        tenant=tenant,
        status=_STATUSES[record.terms[0]],
        failure_kind=failure_kind,
        started=time_of(record.started_ms),
        ended=None if record.ended_ms is None else time_of(record.ended_ms),
        usage=Usage(*usage),
        tools={
            tool: {outcome: count for outcome, count in zip(OUTCOMES, counts, strict=False) if count}
            for tool, counts in tools.items()
        },
        parent=parent,
        seq=seq,
        cursor=cursor_of((record.started_ms, seq, run)),
    )


def _record(row: RunInfo, more_terms: Iterable[str]) -> Record:
    outcomes = [each for counts in row.tools.values() for each in counts]
    terms = dict.fromkeys(_terms(row.status, row.agent, row.tenant, row.failure_kind, outcomes))
    tools = {tool: _trimmed([each.get(name, 0) for name in OUTCOMES]) for tool, each in row.tools.items()}
    *tokens, is_estimated, usd = msgspec.structs.astuple(row.usage)
    usage = _trimmed([*tokens, int(is_estimated)]) if usd is None else [*tokens, int(is_estimated), usd]
    rare = [row.tenant, row.failure_kind, row.parent, None if _USUAL_ID.fullmatch(row.run) else row.run]
    data = _encode([row.session, row.seq, row.agent, row.version, usage, tools, *_trimmed(rare)])
    return Record(ms_of(row.started), ms_of(row.ended) if row.ended else None, [*terms, *more_terms], data)


def _terms(
    status: str | None,
    agent: str | None,
    tenant: str | None,
    failure: str | None,
    outcomes: Iterable[str | None],
) -> list[str]:
    """Nearly every run has an `ok`, so that has no timeline."""
    fields = [("agent", agent), ("tenant", tenant), ("failure", failure)]
    fields += [("outcome", each) for each in outcomes if each != "ok"]
    return [*(status or "")[:1], *(term(field, value) for field, value in fields if value)]


def _trimmed(values: list[Any]) -> list[Any]:
    while values and not values[-1]:
        values.pop()
    return values
