"""Every view is a fold of the log: what clients list, and what is stored."""

from collections import Counter
from functools import reduce

from tests.simulation.checkers.branch_checkers import moves
from tests.simulation.load.app import Tally
from wakeline.projections import sessions
from wakeline.projections.runs import RunFilter, place_of

_RESULTS = ("tool_executed", "tool_blocked", "tool_reported_late")


def _branches(log):
    """Worked out here, and not by the product's fold."""
    found = []
    for branch, steps in moves(log).items():
        (status, last), completed = steps[-1], dict(steps).get("completed")
        reason = getattr(last, "reason", getattr(last, "kind", None))
        found.append((branch, last.run, last.purpose, status, reason, completed and completed.result))
    return found


def _shown(listed):
    return [(each.id, each.run, each.purpose, each.status, each.reason, each.result) for each in listed]


def _tally(log):
    return reduce(Tally().fold, (event for event in log if event.type != "commit"), None)


def _listed_logs(record):
    return [
        (each.session, record.logs[each.session]) for each in record.listing if each.session in record.logs
    ]


def true_listings(record):
    for session, log in _listed_logs(record):
        if _shown(record.branches[session]) != _branches(log):
            yield f"The branches of {session} are listed as {_shown(record.branches[session])}."
        if session in record.tallies and record.tallies[session] != _tally(log):
            yield f"The user's view has {record.tallies[session]} for {session}, not {_tally(log)}."
    for session, listed in record.glimpses:
        log = record.logs.get(session, [])
        ends = [0, *(event.seq for event in log if event.type == "commit")]
        if not any(_shown(listed) == _branches(log[:end]) for end in ends):
            yield f"The branches of {session} never were {_shown(listed)}."


def true_stored_views(record):
    for session, log in _listed_logs(record):
        settled = []
        row = sessions.fold(sessions.Row(), log, settled, [])
        truths = {"sessions": (row, {each.id: each for each in settled})}
        truths["tally"] = [f"{row.seq}.{row.commit}", _tally(log)]
        for when, views in record.stored_views.items():
            for view, rows in views.items():
                # A failover can keep a rebuild's drop and lose its writes. Readers fold what has no row.
                is_dropped = session not in rows and record.has_rebuilt and when == "at the end"
                if log and not is_dropped and rows.get(session) != truths[view]:
                    yield f"{when}, {view} has {rows.get(session)} for {session}, not {truths[view]}."


def true_usage(record):
    """Calls count once, through every crash, failover and rebuild. Stopped ones are estimates on top."""
    replies = [
        event
        for log in record.logs.values()
        for event in log
        if event.type in ("assistant_message", "reasoning_failed") and event.usage
    ]
    stopped = sum(
        event.type in ("branch_cancelled", "branch_discarded", "branch_failed") and bool(event.usage)
        for log in record.logs.values()
        for event in log
    )
    calls = sum(row.calls for row in record.usage)
    if not len(replies) <= calls <= len(replies) + stopped:
        yield f"The usage view has {calls} calls, and the logs {len(replies)} and {stopped} stopped."


def _runs(log):
    """Worked out here, and not by the product's fold."""
    found = {}
    for event in log:
        if event.type == "run_started":
            found[event.run] = {"start": (event.session, event.agent, event.at), "end": None, "calls": {}}
        elif event.type in ("run_succeeded", "run_failed", "run_cancelled"):
            found[event.run]["end"] = event.type[4:], getattr(event, "kind", None), event.at
        elif event.type in _RESULTS and event.run in found and not event.branch:
            found[event.run]["calls"][event.call] = event.tool, getattr(event, "outcome", "blocked")
    return {run: (each["start"], each["end"], Counter(each["calls"].values())) for run, each in found.items()}


def true_runs(record):
    """`record.runs` has what each of some filters listed at the end."""
    truths = {run: each for _, log in _listed_logs(record) for run, each in _runs(log).items()}
    for session in record.removed:
        log = record.logs[session]
        if any(event.type == "tool_executed" and event.outcome == "unknown" for event in log):
            truths |= _runs(log)
    shown = {
        row.run: (
            (row.session, row.agent, row.started),
            row.ended and (row.status, row.failure_kind, row.ended),
            Counter({(tool, outcome): n for tool, each in row.tools.items() for outcome, n in each.items()}),
        )
        for row in record.runs[RunFilter()]
    }
    for run in sorted(truths.keys() | shown.keys()):
        if shown.get(run) != truths.get(run):
            yield f"The run {run} is listed as {shown.get(run)}, not {truths.get(run)}."
    for wanted, rows in record.runs.items():
        once = {row.run: row for row in record.runs[RunFilter()] if wanted.matches(row)}
        if rows != sorted(once.values(), key=place_of, reverse=True):
            yield f"{wanted} lists {[row.run for row in rows]}, not {list(once)}."


CHECKERS = [true_listings, true_stored_views, true_usage, true_runs]
