"""What a run did, as a list of facts, and how two such lists differ.

Timing, retries, requests and losing branches are left out, since they change nothing that a user sees.
"""

import difflib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import msgspec

from wakeline.kernel.history.edits import shared_start
from wakeline.kernel.log import events
from wakeline.kernel.log.events import Event
from wakeline.kernel.log.stored_files import name_of
from wakeline.kernel.run.call_results import NO_SUCH_TOOL
from wakeline.kernel.types.messages import Content, Text, ToolUse, text_of
from wakeline.replay.recorded_inputs import is_refused

_SHOWN_CHARACTERS = 300
_SHOWN_FACTS = 20
_MOST_LINES = 100
_SAME_START = 60
_NO_FACTS = {events.Commit, events.ReasoningStarted, events.ToolStarted}


class _Words(NamedTuple):
    """A fact's line in a diff, and the difference if it is gone, new or changed. The default is the line."""

    line: str
    gone: str = ""
    new: str = ""
    changed: str = ""


# Of two facts in the same place, the kind that is listed first names the difference.
_WORDS = {
    "blocked": _Words(
        "`{}` is blocked", "`{}` is no longer blocked", changed="`{}` is blocked for another reason"
    ),
    "approval": _Words("`{}` needs approval", "`{}` no longer needs approval"),
    "refused": _Words("the arguments of `{}` are refused", "the arguments of `{}` are now accepted"),
    "missing": _Words("there is no tool `{}`", "there is now a tool `{}`"),
    "hook": _Words("the hook `{}` {}", "the hook `{}` no longer {}"),
    "state": _Words("the state becomes `{}`", "the state no longer becomes `{}`"),
    "route": _Words("a router picks `{}`", "a router no longer picks `{}`"),
    "unfit": _Words("the answer does not fit its type", "the answer now fits its type"),
    "failure": _Words("the run fails as `{}`", "the run no longer fails as `{}`"),
    "unrecorded": _Words("{} has no record"),
    "call": _Words(
        "`{}` is called", "`{}` is no longer called", "a call of `{}` is new", "`{}` gets other arguments"
    ),
    "agent": _Words("the run goes on as `{}`", "the run no longer goes on as `{}`"),
    "cancelled": _Words("{} is given up", "{} is no longer given up"),
    "result": _Words("`{}` returns", "`{}` has no result", "`{}` has a result", "`{}` has another result"),
    "answer": _Words("the answer", "the run goes on for longer", "the run ends sooner", "the answer differs"),
}
_RANKS = {kind: rank for rank, kind in enumerate(_WORDS)}


@dataclass(frozen=True, slots=True)
class Fact:
    """`note` is shown, and not compared: it may hold counts and line numbers."""

    kind: str
    name: str = ""
    value: Any = ""
    action: str = ""
    note: str = field(default="", compare=False)

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else _text_of(self.value)

    def words(self, case: Literal["line", "gone", "new", "changed"] = "line") -> str:
        words = _WORDS[self.kind]
        return (getattr(words, case) or words.line).format(self.name, self.action)


def facts_of(
    log: Iterable[Event],
    open_calls: Iterable[ToolUse],
    recorded: Mapping[str, ToolUse],
    unanswered: Sequence[str],
) -> list[Fact]:
    """Each call's facts follow it. It is shown as in `recorded`, whose arguments parse to the same values.

    `unanswered` has the calls that a replay stopped at, or an empty id for a model's call.
    """
    groups: list[list[Fact]] = []
    calls, picks, agent = dict[str, list[Fact]](), dict[str | None, str](), ""

    def add(uses: Iterable[ToolUse]) -> None:
        for use in uses:
            shown = recorded.get(use.call, use)
            groups.append(group := [Fact("call", use.tool, shown.unparsed or shown.arguments)])
            calls[use.call] = group

    add(open_calls)
    for event in (each for each in log if type(each) not in _NO_FACTS):
        if type(event) is events.BranchCompleted and event.purpose in ("skill", "reasoning"):
            picks[event.branch] = event.result or ""
        elif event.branch:
            if type(event) is events.BranchCommitted and event.branch in picks:
                groups.append([Fact("route", picks[event.branch])])
        elif isinstance(event, events.RunStarted | events.HandedOff):
            agent = event.agent
        elif type(event) is events.RunResolved and event.plan.agent != agent:
            groups.append([Fact("agent", event.plan.agent)])
        elif type(event) is events.AssistantMessage:
            add(each for each in event.blocks if type(each) is ToolUse)
        elif type(event) is events.StepScheduled:
            add([event.use])
        elif (call := getattr(event, "call", None)) is None:
            groups.append(list(_of_run(event)))
        elif (group := calls.get(call)) and group[-1].kind != "cancelled":
            group += _of_call(event, group[0].name)
    for call in unanswered:
        if group := calls.get(call):
            group.append(Fact("unrecorded", f"the call of `{group[0].name}`"))
        else:
            groups.append([Fact("unrecorded", "a model call")])
    return [fact for group in groups for fact in group]


def _of_call(event: Event, tool: str) -> Iterator[Fact]:
    match event:
        case events.ToolBlocked():
            yield Fact("blocked", tool, f"by {event.hook}: {event.reason}")
        case events.ApprovalRequested(kind="approval"):
            yield Fact("approval", tool, note=event.reason)
        case events.StepCancelled():
            yield Fact("cancelled", f"`{tool}`")
        case events.HookActed(action="edited"):
            yield Fact("hook", event.hook, action=f"edits the result of `{tool}`")
        case events.HookActed(action="supplied"):
            yield Fact("hook", event.hook, action=f"supplies the result of `{tool}`")
        case events.HookActed():
            yield from _of_run(event)
        case events.ToolExecuted() if is_refused(event):
            yield Fact("refused", tool, note=text_of(event.content))
        case events.ToolExecuted(outcome="error") if text_of(event.content).startswith(NO_SUCH_TOOL):
            yield Fact("missing", tool)
        case events.ToolExecuted():
            yield Fact("result", tool, (event.outcome, event.content))


def _of_run(event: Event) -> Iterator[Fact]:
    match event:
        case events.HookActed(action="raised"):
            yield Fact("hook", event.hook, action="raises", note=event.description)
        case events.HookActed(action="edited", point="after_model"):
            yield Fact("hook", event.hook, action="edits a reply")
        case events.StateChanged():
            yield Fact("state", event.state)
        case events.UserMessage(correction=True):
            yield Fact("unfit", note=text_of(event.blocks))
        case events.RunFailed():
            yield Fact("failure", event.kind, note=event.message)
        case events.RunCancelled():
            yield Fact("cancelled", "the run")
        case events.RunSucceeded():
            yield Fact("answer", "", event.text or "" if event.output is None else [event.output])


def difference(old: Sequence[Fact], new: Sequence[Fact]) -> str:
    """The first difference, in words that all runs which differ in that way share."""
    was, now = next((was, now) for was, now in zip(old, new, strict=False) if was != now)
    if was.kind == now.kind == "call" and all(old.count(each) == new.count(each) for each in (was, now)):
        return "the calls come in another order"
    if was.words() == now.words():
        return now.words("changed")
    is_gone = _RANKS[was.kind] < _RANKS[now.kind] or (was.kind == now.kind and was not in new and now in old)
    return was.words("gone") if is_gone else now.words("new")


def diff(old: Sequence[Fact], new: Sequence[Fact]) -> tuple[str, ...]:
    """The first facts that differ, with `-` or `+`, and one on each side that does not."""
    was, now = ([(each.words(), each.text) for each in facts] for facts in (old, new))
    lines: list[str] = []
    for group in difflib.SequenceMatcher(None, was, now).get_grouped_opcodes(1):
        lines += ["  …"] * bool(lines)
        for tag, old_start, old_stop, new_start, new_stop in group:
            gone, came = old[old_start:old_stop], new[new_start:new_stop]
            if tag == "equal":
                lines += (f"  {_line(each)}" for each in gone)
                continue
            same = shared_start(gone[0].text, came[0].text) if gone and came else 0
            for sign, facts in (("-", gone), ("+", came)):
                shown = facts[:_SHOWN_FACTS]
                lines += (f"{sign} {_line(each, same if each is facts[0] else 0)}" for each in shown)
                lines += [f"{sign} …"] * (len(facts) > len(shown))
        if len(lines) >= _MOST_LINES:
            return (*lines[:_MOST_LINES], "  …")
    return tuple(lines)


def _line(fact: Fact, same: int = 0) -> str:
    """A long text is shown from a little before `same`, where it starts to differ."""
    text = fact.text or fact.note
    if len(text) > _SHOWN_CHARACTERS and same > _SAME_START:
        text = "…" + text[same - _SAME_START :]
    if len(text) > _SHOWN_CHARACTERS:
        text = text[:_SHOWN_CHARACTERS] + "…"
    return f"{fact.words()}: {text}" if text else fact.words()


def _text_of(value: Any) -> str:
    if type(value) is tuple:
        outcome, content = value
        return "".join([f"({outcome}) " * (outcome != "ok"), *map(_shown, content)])
    return msgspec.json.encode(value[0] if type(value) is list else value, order="sorted").decode()


def _shown(block: Content) -> str:
    return block.text if isinstance(block, Text) else f"[{block.url or name_of(block.data or b'')}]"
