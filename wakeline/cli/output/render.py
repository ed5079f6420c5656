"""Formats events, tool calls and decisions as single lines of text."""

from collections.abc import Iterable
from datetime import datetime

import msgspec
from rich.text import Text

from wakeline.admin.wording import counted
from wakeline.cli.output.terminal import one_line
from wakeline.kernel.history.repairs import described
from wakeline.kernel.log import events as ev
from wakeline.kernel.types import files, messages
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.budget import dollars
from wakeline.kernel.types.messages import Block, File, JsonObject, Media, Thinking, ToolUse, Usage

OUTCOME_STYLES = {"ok": "green", "error": "red", "unknown": "yellow"}
EXCERPT = 200
_TYPE_STYLES = {
    "user_message": "bold blue",
    "assistant_message": "bold",
    "run_taken_over": "bold magenta",
    "reasoning_failed": "yellow",
    "reasoning_deferred": "yellow",
    "image_withheld": "yellow",
    "step_scheduled": "bold cyan",
    "step_cancelled": "yellow",
    "workflow_cancelled": "bold yellow",
    "tool_started": "cyan",
    "tool_retrying": "yellow",
    "tool_executed": "cyan",
    "tool_blocked": "yellow",
    "tool_reported_late": "yellow",
    "hook_acted": "magenta",
    "approval_requested": "yellow",
    "approval_decided": "bold yellow",
    "wait_started": "yellow",
    "signal_received": "bold blue",
    "handed_off": "bold magenta",
    "child_started": "cyan",
    "child_ended": "cyan",
    "state_changed": "magenta",
    "plan_made": "magenta",
    "branch_committed": "green",
    "branch_failed": "red",
    "session_forked": "bold magenta",
    "session_rewound": "bold magenta",
    "record_checked": "magenta",
    "run_waiting": "bold yellow",
    "run_succeeded": "green",
    "run_failed": "bold red",
    "run_cancelled": "yellow",
    "commit": "dim",
}
_CANCELS = {
    "discarded": "discarded: no variant is left",
    "stale": "stale: a newer prompt came before a variant was committed",
    "expired": "expired: no variant was committed in time",
}
_DECISIONS = {
    "approve": "approved",
    "deny": "denied",
    "answer": "answered",
    "expired": "denied, as nobody decided in time",
    "withdrawn": "withdrawn, as its run ended first or gave it up",
}
_UNWINDS = {"deadline": "The deadline has passed", "interrupt": "A newer prompt interrupts the run"}
_WAKES = {
    "signal": "got its signal",
    "elapsed": "has slept",
    "timeout": "got no signal in time",
    "steered": "was woken by a prompt",
    "withdrawn": "waits no more, as its run ended first or gave it up",
}


def event_line(event: ev.Event) -> Text:
    """The seq, the local time, the type, and what the event says. Long content is cut, visibly."""
    return Text.assemble(*event_parts(event))


def event_parts(event: ev.Event) -> tuple[Text, Text]:
    """The line in two: the columns, and the details."""
    time = f"{event.at.astimezone():%H:%M:%S}" if event.at else ""
    is_aside = type(event) is ev.Commit or (event.branch and not isinstance(event, ev.BranchMoved))
    style = "dim" if is_aside else _TYPE_STYLES.get(event.type, "")
    columns = Text.assemble((f"{event.seq:>4} {time} ", "dim"), (f"{event.type:<18} ", style))
    if mark := event.branch or (event.adopted_from and f"from {event.adopted_from}"):
        columns.append(f"[{one_line(mark)}] ", "blue")
    return columns, Text(one_line(details(event)), "dim" if is_aside else "")


def call_text(call: ToolUse, most: int | None = None) -> str:
    if call.unparsed is None:
        return use_text(call.tool, call.arguments, most)
    return f"{one_line(call.tool)}({one_line(call.unparsed, most)})"


def use_text(tool: str, arguments: JsonObject, most: int | None = None) -> str:
    return f"{one_line(tool)}({one_line(_pairs(arguments), most)})"


def decision_text(decision: str, by: str, arguments: JsonObject | None = None, reason: str = "") -> str:
    edit = "" if arguments is None else f", edited to ({one_line(_pairs(arguments), EXCERPT)})"
    why = f" ({one_line(reason, EXCERPT)})" if reason else ""
    return f"{_DECISIONS.get(decision, decision)}{f' by {one_line(by)}' if by else ''}{edit}{why}"


def reason_text(reason: str, arguments: JsonObject, most: int | None = None) -> str:
    """Why a call waits. A workflow's approval has that among its arguments already."""
    return "" if reason == arguments.get("question") else one_line(reason, most)


def image_text(image: Media) -> str:
    if isinstance(image, File):
        return f"[{files.label(image)}]"
    return f"[image {image.url or f'{image.media_type}, {len(image.data or ()):,} bytes'}]"


def json_text(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def time_text(ms: int) -> str:
    """The inspector's `duration` gives the same text. Both round in whole numbers, as floats would differ."""
    if ms < 1000:
        return f"{ms} ms"
    if (tenths := (ms + 50) // 100) < 600:
        return f"{tenths // 10}.{tenths % 10} s"
    minutes, seconds = divmod((ms + 500) // 1000, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "min"), (seconds, "s")][0 if days else 1 if hours else 2 :]
    return " ".join(f"{count} {unit}" for count, unit in parts[:2] if count)


def local_time(time: datetime | None) -> str:
    try:
        return f"{time.astimezone():%Y-%m-%d %H:%M:%S}" if time else "-"
    except (OverflowError, ValueError):  # A tool may sleep until `datetime.max`.
        return f"{time:%Y-%m-%d %H:%M:%S}Z"


def wait_text(wait: ev.Wait) -> str:
    does = "sleeps" if wait.kind == "sleep" else f"waits for the signal {wait.name!r}"
    return one_line(f"{wait.tool} {does} until {local_time(wait.until)}")


def wake_text(event: ev.WaitEnded) -> str:
    return f"{event.tool} {_WAKES.get(event.reason, event.reason)}"


def tokens_text(usage: Usage) -> str:
    return ("~" if usage.estimated else "") + counted(usage.total_tokens, "token")


def variant_text(settings: JsonObject, most: int = EXCERPT) -> str:
    """What a variant or a shadow changes."""
    changed = [f"{name}={one_line(json_text(value), most)}" for name, value in settings.items()]
    return ", ".join(changed) or "the agent's own settings"


def details(event: ev.Event) -> str:
    match event:
        case ev.UserMessage():
            origin = "correction: " if event.correction else "joined: " if event.prompt else ""
            return ("plan: " if event.step else origin) + _blocks(event.blocks)
        case ev.RunStarted():
            tried = f", {counted(len(event.variants), 'variant')}" if event.variants else ""
            version = f", version {event.version}" if event.version else ""
            parent = f", for session {event.parent.session!r}" if event.parent else ""
            resumed = ", resumed" if event.resumed else ""
            tenant = f", tenant {event.tenant!r}" if event.tenant else ""
            priority = f", priority {event.priority}" if event.priority else ""
            return f"{event.agent}, run {event.run}{version}{parent}{tenant}{priority}{resumed}{tried}"
        case ev.RunTakenOver():
            return "its worker was lost" + (f", {event.crashes} times in a row" if event.crashes > 1 else "")
        case ev.ReasoningStarted():
            attempt = f", attempt {event.attempt}" if event.attempt > 1 else ""
            return f"{event.model}, {counted(event.message_count, 'message')}{attempt}"
        case ev.AssistantMessage():
            stop = "" if event.stop_reason in ("stop", "tool_calls") else f" [{event.stop_reason}]"
            return _blocks(event.blocks) + stop
        case ev.ReasoningFailed():
            return (
                f"{event.kind}: {one_line(event.message, EXCERPT).removesuffix('.')}.{_what_follows(event)}"
            )
        case ev.RepairTried():
            return f"The request is sent again {described(event.repair)}."
        case ev.RepairKept():
            return f"Later requests go {described(event.repair)} too."
        case ev.ReasoningDeferred():
            cause = "the provider said 429" if event.reason == "provider" else one_line(event.reason, EXCERPT)
            return f"in the queue of {one_line(event.account, EXCERPT)} ({cause}), with {event.ahead} ahead"
        case ev.ImageWithheld() if event.images:
            things = "image or file" if len(event.images) == 1 else "images or files"
            return f"Later requests go without {len(event.images):,} {things} that the provider refused."
        case ev.ImageWithheld():
            return f"The provider refused an image. Those from message {event.first} on are left out."
        case ev.ToolStarted():
            return f"{event.tool} ({event.effect})"
        case ev.ToolRetrying():
            facts = f"attempt {event.attempt}" + (f", {_where(event)}" if event.worker else "")
            pause = max((event.retry_at - (event.at or event.retry_at)).total_seconds(), 0)
            return (
                f"{event.tool} ({facts}): {one_line(event.message, EXCERPT)} Next attempt in {pause:.1f} s."
            )
        case ev.ToolExecuted() | ev.ToolReportedLate():
            return _tool_result(event)
        case ev.ToolBlocked():
            return f"{event.tool} blocked by {event.hook}: {one_line(event.reason, EXCERPT)}"
        case ev.HookActed():
            point = f"{event.point} ({_where(event)})" if event.worker else event.point
            return f"{event.hook} {event.action} at {point}: {one_line(event.description, EXCERPT)}"
        case ev.GuardsChecked():
            return f"{event.state}: none opened {event.check} the reply"
        case ev.StateChanged():
            cause = "a guard" if event.cause == "guard" else "the router"
            return f"{event.previous} → {event.state}, by {cause}"
        case ev.PlanMade():
            steps = " ".join(f"{number}. {step}" for number, step in enumerate(event.steps, 1))
            return one_line(steps, EXCERPT) or "no steps"
        case ev.BranchMoved():
            return f"{event.purpose}: {_move(event)}".removesuffix(": ")
        case ev.RunWaiting():
            # One variant is enough, but every call needs its decision.
            word = " or " if all(each.kind == "branch" for each in event.waiting_for) else " and "
            awaited = word.join(f"{each.kind} {each.id}" for each in event.waiting_for)
            until = f", until {event.until.astimezone():%Y-%m-%d %H:%M:%S}" if event.until else ""
            return f"for {awaited}{until}"
        case ev.ContextCompacted():
            return f"{counted(event.message_count, 'message')} summarised: {one_line(event.summary, EXCERPT)}"
        case ev.SessionForked():
            return f"from session {event.source!r} at seq {event.source_seq}"
        case ev.RunSucceeded():
            return _usage(event.usage)
        case ev.RunFailed():
            return f"{event.kind}: {event.message}"
        case ev.RunCancelled():
            return _CANCELS.get(event.reason, event.reason)
        case ev.Commit():
            return event.id
    return _team_event(event)


def _what_follows(event: ev.ReasoningFailed) -> str:
    if event.fallback:
        return f" {one_line(event.fallback, EXCERPT)} is asked instead."
    if not (event.retry_at and event.at):
        return ""
    until = (
        f"; the run keeps trying until {event.retry_until.astimezone():%H:%M:%S}" if event.retry_until else ""
    )
    return f" Next attempt in {max((event.retry_at - event.at).total_seconds(), 0):.1f} s{until}."


def _team_event(event: ev.Event) -> str:
    """The events about plans, people and other agents."""
    match event:
        case ev.RunResolved(plan=plan):
            version = f"version {plan.version}" if plan.replayable else "live-only"
            changed = [_pairs(msgspec.to_builtins(plan.overrides))] if plan.overrides else []
            return ", ".join([plan.agent, version, plan.model, f"{plan.backend} backend", *changed])
        case ev.SessionRewound():
            retried = f", to retry {event.retried}" if event.retried else ""
            return f"to seq {event.to}{retried}, with {counted(len(event.records), 'record')}"
        case ev.RecordRequested():
            return f"{event.tool} waits for the records of the session that was rewound"
        case ev.RecordChecked():
            fate = f"gets the result of {event.record}" if event.record else "may run"
            return f"{event.tool} {'needs an approval' if event.warning else fate}"
        case ev.HandedOff():
            return f"{event.previous} → {event.agent}"
        case ev.ApprovalRequested():
            why = f": {reason}" if (reason := reason_text(event.reason, event.arguments, EXCERPT)) else ""
            child = f", from {event.child}" if event.child else ""
            return f"{event.kind} {event.call}{child}, {use_text(event.tool, event.arguments, EXCERPT)}{why}"
        case ev.ApprovalDecided():
            decided = decision_text(event.decision, event.by, event.arguments, event.reason)
            return f"{event.call}, {event.tool} {decided}"
        case ev.ChildStarted():
            return f"{event.agent}, in session {event.child}"
        case ev.ChildEnded():
            return f"{event.child} {event.status}, {_usage(event.usage)}".removesuffix(", ")
        case ev.RemoteTask():
            return f"task {one_line(event.task_id, EXCERPT)}, context {one_line(event.context_id, EXCERPT)}"
        case ev.RemoteCancelled() if event.error:
            return f"the remote task may still run: {one_line(event.error, EXCERPT)}"
        case ev.RemoteCancelled():
            return "the remote task was told to stop"
    return _wait_event(event)


def _wait_event(event: ev.Event) -> str:
    match event:
        case ev.WaitStarted():
            return f"{event.call}{f', from {event.child}' if event.child else ''}, {wait_text(event.wait)}"
        case ev.WaitForwarded():
            return f"{event.call}, its delegate is told of {event.signal or 'a prompt that steers'}"
        case ev.WaitEnded():
            return f"{event.call}, {wake_text(event)}" + (f" ({event.signal})" if event.signal else "")
        case ev.SignalReceived():
            return f"{event.name!r} ({event.id}): {one_line(json_text(event.data), EXCERPT)}"
    return _workflow_event(event)


def _workflow_event(event: ev.Event) -> str:
    match event:
        case ev.StepScheduled():
            return use_text(event.step, event.arguments, EXCERPT)
        case ev.StepCancelled():
            return f"{event.tool} is no longer awaited"
        case ev.WorkflowCancelled():
            return f"{_UNWINDS.get(event.reason, 'A cancel has come')}. The workflow may undo its steps."
    return ""


def _pairs(values: JsonObject) -> str:
    return ", ".join(f"{name}={json_text(value)}" for name, value in values.items())


def _move(event: ev.BranchMoved) -> str:
    facts = []
    match event:
        case ev.BranchScheduled():
            has_own = event.variant is not None
            facts.append(variant_text(msgspec.to_builtins(event.variant)) if has_own else event.optimization)
        case ev.BranchCompleted() if event.purpose in ROUTERS:
            facts.append(f"picked {event.result}" if event.result else "no pick")
        case ev.BranchCompleted() if event.stopped_at:
            facts.append(f"stopped before {event.stopped_at}")
        case ev.BranchDiscarded() | ev.BranchCancelled():
            facts.append(event.reason)
        case ev.BranchFailed():
            facts.append(f"{event.kind}: {one_line(event.message, EXCERPT).removesuffix('.')}")
    if isinstance(event, ev.BranchEnded):
        facts += [tokens_text(event.usage)] if event.usage else []
        facts += [f"saved {time_text(event.saved_ms)}"] if event.saved_ms else []
    return ", ".join(facts)


def _tool_result(event: ev.ToolExecuted | ev.ToolReportedLate) -> str:
    facts = [event.outcome, *(["reconciled"] if type(event) is ev.ToolExecuted and event.reconciled else [])]
    if type(event) is ev.ToolExecuted and event.record:
        facts.append("recorded, not run again")
    if event.duration_ms:
        facts.append(time_text(event.duration_ms))
    if type(event) is ev.ToolExecuted and event.worker:
        facts.append(_where(event))
    kept = "".join(f" [kept whole as the file {each.name}, {each.size:,} bytes]" for each in event.kept)
    return f"{event.tool} ({', '.join(facts)}): {_blocks(event.content)}{kept}"


def _where(event: ev.ToolExecuted | ev.ToolRetrying | ev.HookActed) -> str:
    """Which worker's log to search, and for what."""
    return f"{event.call or event.run} on worker {event.worker}"


def _blocks(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if type(block) is messages.Text:
            parts.append(one_line(block.text, EXCERPT))
        elif type(block) is ToolUse:
            parts.append(f"→ {call_text(block, EXCERPT)}")
        elif isinstance(block, Media):
            parts.append(one_line(image_text(block), EXCERPT))
        elif type(block) is Thinking:
            parts.append("[thinking]")
    return " ".join(parts)


def _usage(usage: Usage | None) -> str:
    if not usage or not usage.total_tokens:
        return ""
    about = "~" if usage.estimated else ""
    cost = "" if usage.usd is None else f", {about}{dollars(usage.usd)}"
    return f"{about}{usage.input_tokens:,} tokens in, {about}{usage.output_tokens:,} out{cost}"
