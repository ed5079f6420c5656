"""The promises about calls that wait for a person. Each decision is known in the log by its `by`."""

import math
from collections import defaultdict

from wakeline.kernel.types.messages import text_of

_BY_PEOPLE = ("approve", "deny", "answer")
_NEED_APPROVAL = ("wire", "cheque")


def asks(record):
    """For each (session, call), its requests in order, each with its verdict or None."""
    found = defaultdict(list)
    for session, log in record.logs.items():
        for event in log:
            if event.type == "approval_requested":
                found[session, event.call].append([event, None])
            elif event.type == "approval_decided":
                found[session, event.call][-1][1] = event
    return found


def own_asks(record):
    """The same by call, in the session whose call it is."""
    return {call: stages for (_, call), stages in asks(record).items() if not stages[0][0].child}


def _of_calls(record, *types):
    return {
        event.call: event
        for log in record.logs.values()
        for event in log
        if event.type in types and event.run and not event.branch
    }


def _fits(arguments):
    return isinstance((arguments or {}).get("word", ""), str)


def only_approved_calls_run(record):
    owned, rulings = own_asks(record), {each.by: each for each in record.rulings}
    started = _of_calls(record, "tool_started")
    for effect in record.effects:
        # A `read` tool waits for no replica, so a failover can undo its start, and a hook may then ask.
        was_undone = effect.effect == "read" and effect.was_announced and effect.call not in started
        if was_undone or (effect.tool not in _NEED_APPROVAL and effect.call not in owned):
            continue
        request, verdict = owned.get(effect.call, [(None, None)])[-1]
        if verdict is None or verdict.decision != "approve":
            yield f"{effect.tool} {effect.call} ran, and its verdict is {verdict and verdict.decision}."
        elif effect.word != rulings[verdict.by].fields.get("arguments", request.arguments)["word"]:
            yield f"{effect.tool} {effect.call} ran with {effect.word!r}, which {verdict.by} did not approve."


def verdicts_are_carried_out(record):
    """In a run that succeeded, nothing was cut short."""
    results, started = _of_calls(record, "tool_executed", "tool_blocked"), _of_calls(record, "tool_started")
    succeeded = {each.run for log in record.logs.values() for each in log if each.type == "run_succeeded"}
    given_up = _of_calls(record, "step_cancelled")
    for call, [*_, (request, verdict)] in own_asks(record).items():
        if verdict is None or call not in results:
            yield f"{call} still waits."
            continue
        result = results[call]
        if verdict.decision in ("deny", "expired"):
            is_done = result.type == "tool_blocked"
        elif request.run not in succeeded or call in given_up:
            continue
        elif verdict.decision == "answer":
            is_done = text_of(result.content).rstrip("!") == f"{verdict.by} answers"
        elif request.tool.startswith(("transfer_to_", "flow.")) or "max_delegation_depth" in repr(result):
            continue
        elif result.type == "tool_blocked":
            is_done = "needs a new approval" in result.reason and verdict.arguments is None
        else:
            is_done = verdict.decision == "approve" and (call in started) == _fits(verdict.arguments)
        if not is_done:
            yield f"{call} has the verdict {verdict.decision} by {verdict.by!r}, and the result {result}."


def first_decision_wins(record):
    owned, rulings = own_asks(record), {each.by: each for each in record.rulings}
    for call, stages in owned.items():
        rivals = [each for each in record.rulings if each.call == call]
        verdicts = [verdict for _, verdict in stages if verdict]
        told_first = [each.by for each in rivals if each.told]
        lost = [by for by in told_first if by not in (verdict.by for verdict in verdicts)]
        # A run may be cut short before it takes its decision in.
        if len(lost) > sum(verdict.decision == "withdrawn" for verdict in verdicts):
            logged = [(verdict.decision, verdict.by) for verdict in verdicts]
            yield f"{told_first} were told that they decided {call}, and the log has {logged}."
        for request, verdict in stages:
            if verdict is None or verdict.decision not in _BY_PEOPLE:
                continue
            winner = rulings[verdict.by]
            if (winner.call, winner.word) != (call, verdict.decision):
                yield f"{winner} is logged as {verdict}."
            if winner.told is False and winner.tries == 1:
                yield f"{winner.by} decided {call}, and was told that it was late."
            if winner.began > record.time_of(request.until):
                yield f"{winner.by} decided {call} after it had expired."
            for rival in rivals if request is stages[0][0] else ():
                if _must_come_first(rival, winner, request):
                    yield f"{winner.by} decided {call}, though {rival.by} was accepted before."


def people_approve_what_they_saw(record):
    """A workflow's step keeps its call's id when a failover undoes it, but may get other arguments."""
    rulings = {each.by: each for each in record.rulings}
    for call, [(request, verdict), *_] in own_asks(record).items():
        if verdict and verdict.decision == "approve" and rulings[verdict.by].shown != request.arguments:
            yield f"{verdict.by} approved {call} with {rulings[verdict.by].shown}, not {request.arguments}."


def _must_come_first(rival, winner, request):
    """The prompts stream keeps its own order, but a client can overtake it."""
    is_valid = (rival.word != "approve" or request.kind == "approval") and rival.kind == request.kind
    is_valid = is_valid and _fits(rival.fields.get("arguments"))
    is_valid = is_valid and (request.tool, rival.word) != ("flow.approval", "answer")
    is_in_line = rival.way == "prompt" or rival.way == winner.way == "stream"
    return is_valid and is_in_line and rival.session == winner.session and rival.ended < winner.began


def parents_tell_the_truth(record):
    """What a parent logs of a child's call is what the child logs, unless the parent has stopped caring."""
    owned, given_up = own_asks(record), _of_calls(record, "step_cancelled")
    for (session, call), stages in asks(record).items():
        truths = {request.kind: (request, verdict) for request, verdict in owned[call]}
        for request, verdict in stages:
            own_request, own = truths[request.kind]
            if request.wait != own_request.wait:
                yield f"{session} shows {request.wait} for {own_request.wait}."
            if own and own.decision == "withdrawn" and call in given_up:
                continue  # A workflow may cancel a step while its decision is on the way.
            if verdict and own and verdict.decision != "withdrawn" and _gist(verdict) != _gist(own):
                yield f"{session} logs {_gist(verdict)} for {call}, and {own.session} logs {_gist(own)}."


def _gist(verdict):
    return verdict.decision, verdict.by, verdict.arguments, verdict.reason


def parked_runs_hold_no_lease(record):
    """The commit that parks a run gives the lease up, unless a command has come since the claim."""
    claims = [write for write in record.writes if write.act == "claims"]
    for commit in _parking_commits(record):
        claimed = max(
            each.number for each in claims if each.session == commit.session and each.number < commit.number
        )
        has_mail = any(
            each.session == commit.session and claimed <= each.number < commit.number for each in record.posts
        )
        if not (commit.releases or has_mail):
            yield f"{commit.process} kept {commit.session}, which was parked at {commit.events[-1].seq}."


def _parking_commits(record):
    """Those that leave a run waiting for people or children only."""
    busy = defaultdict(set)
    for commit in record.commits:
        under_way = busy[commit.session]
        for event in commit.events:
            if event.type == "branch_scheduled":
                under_way.add(event.branch)
            elif event.type.startswith("branch_"):
                under_way.discard(event.branch)
            elif event.type == "assistant_message" and event.run and not event.branch:
                under_way |= {block.call for block in event.blocks if hasattr(block, "arguments")}
            elif event.type == "step_scheduled":
                under_way.add(event.call)
            elif event.type in ("tool_executed", "tool_blocked", "child_started"):
                under_way.discard(event.call)
            elif event.type == "child_ended":
                under_way.add(event.call)
        last = commit.events[-2]
        is_quiet = not any(each.startswith("b") for each in under_way)
        if (last.type == "run_waiting" and is_quiet) or (last.type == "child_started" and not under_way):
            yield commit


def _open_requests(events):
    found = {}
    for event in events:
        if event.type == "approval_requested":
            found[event.call] = event.seq
        elif event.type == "approval_decided":
            del found[event.call]
    return found


def true_approvals_view(record):
    """Each row that was ever stored, and the index of the sessions that ask after each commit."""
    for _, session, row in record.rows:
        log = record.logs.get(session, [])[: row.seq]
        is_of_this_log = log and getattr(log[-1], "id", None) == row.commit
        if is_of_this_log and row.approvals != _open_requests(log):
            yield f"The view had {row.approvals} for {session} at {row.seq}, not {_open_requests(log)}."
    for commit in record.commits:
        log = record.logs.get(commit.session, [])[: commit.events[-1].seq]
        if commit.is_asking != (bool(_open_requests(log)) and commit.session not in record.children):
            yield f"At {len(log)}, the index of those that ask is wrong about {commit.session}."


def true_approval_listings(record):
    stored_at = {(each.session, event.seq): each.at for each in record.commits for event in each.events}
    by_session = {key: stages for key, stages in asks(record).items() if key[0] not in record.children}
    for began, ended, approvals in record.listings:
        listed = {(each.session, each.call, each.kind): (each.tool, each.arguments) for each in approvals}
        for (session, call), stages in by_session.items():
            rulings = [each for each in record.rulings if each.call == call]
            for request, verdict in stages:
                opened = stored_at[session, request.seq]
                closed = stored_at[session, verdict.seq] if verdict else math.inf
                won = [each.ended for each in rulings if each.told and each.session == session]
                may_close = min([closed, record.time_of(request.until), *(each.began for each in rulings)])
                has_closed = min([closed, *(won if request is stages[0][0] else ())])
                shown = listed.pop((session, call, request.kind), None)
                if shown is None and opened < began and ended < may_close:
                    yield f"{call} of {session} waited at {began:.3f}, and was not listed."
                elif shown and (has_closed < began or shown != (request.tool, request.arguments)):
                    yield f"{call} of {session} was listed at {began:.3f} as {shown}."
        yield from (f"{each} was listed, and is in no root's log." for each in listed)


CHECKERS = [
    *(only_approved_calls_run, verdicts_are_carried_out, first_decision_wins, parents_tell_the_truth),
    *(people_approve_what_they_saw, parked_runs_hold_no_lease, true_approvals_view, true_approval_listings),
]
