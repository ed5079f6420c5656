"""After a rewind, a call of a tool that has had effects is checked against the records of those (P11).

| The call                                               | What happens                    |
|--------------------------------------------------------|---------------------------------|
| is the same as one that succeeded                      | gets that result, once          |
| is the same as one that is unknown, or has served      | waits for a person              |
| is the same as one that failed                         | runs                            |
| is another, while an effect of its tool is not claimed | waits for a person              |
| is another, after all are claimed                      | runs: it cannot be one of those |

Only the session that was rewound has the records. A delegate asks it, so each serves once in the whole tree.
"""

import hashlib
from typing import Any

import msgspec

from wakeline.kernel.log.commands import RecordAnswer, RecordQuery
from wakeline.kernel.log.events import CallRecord, RecordChecked, RecordRequested, ToolExecuted
from wakeline.kernel.state.records import Records
from wakeline.kernel.state.state import State
from wakeline.kernel.state.waits import RECORD
from wakeline.kernel.step import Step, WaitKind
from wakeline.kernel.types.definition import ToolSpec
from wakeline.kernel.types.mending import mended
from wakeline.kernel.types.messages import JsonObject, ToolUse
from wakeline.kernel.types.plans import Rewind

_SHOWN_CHARACTERS = 1000
_BEFORE = "Before the session was rewound,"


def rewind_of(step: Step) -> Rewind | None:
    """What a child is told, so that it knows which calls to ask about."""
    if records := step.state.records:
        return Rewind(records.session, tuple(records.unclaimed))
    return step.state.rewind_above


def applies(step: Step, use: ToolUse, spec: ToolSpec) -> bool:
    rewind = rewind_of(step)
    is_guarded = rewind is not None and use.tool in rewind.tools and use.unparsed is None
    return is_guarded and spec.effect != "read" and spec.kind in ("function", "delegate")


def check(step: Step, use: ToolUse, spec: ToolSpec) -> None:
    query = RecordQuery(use.call, use.tool, use.arguments, spec.parameters, caller_of(step.state))
    if step.state.records:
        _log_answer(step, _answer_to(query, step.state.records))
    elif rewind := rewind_of(step):
        step.log(RecordRequested(call=use.call, tool=use.tool))
        step.send(rewind.session, query)


def caller_of(state: State) -> str:
    """Two agents' tools may share a name, and a tool may act on its context, such as for which user."""
    return _hash((state.run.agent, state.context)) if state.run else ""


def described(tool: str, arguments: JsonObject, most: int = _SHOWN_CHARACTERS) -> str:
    text = msgspec.json.encode(arguments).decode()
    return f"{tool} {text if len(text) <= most else text[:most] + '…'}"


def _on_query(step: Step, query: RecordQuery) -> None:
    """It is answered even between runs, since a cancelled workflow below may be undoing its steps."""
    records = step.state.records
    if records and query.call in records.answered:
        return
    gone = f"{_BEFORE} {query.tool} was called. It has moved on since, and that call cannot be compared."
    answer = _answer_to(query, records) if records else RecordAnswer(query.call, query.tool, warning=gone)
    step.log(_event(answer, query.child))
    step.send(query.child, answer)


def _on_answer(step: Step, answer: RecordAnswer) -> None:
    wait = step.state.run and step.run.waits.open.get(answer.call)
    if wait and wait.kind == RECORD:
        _log_answer(step, answer)


def _answer_to(query: RecordQuery, records: Records) -> RecordAnswer:
    digest, unclaimed = _digest(query, query.arguments), records.unclaimed.get(query.tool, ())
    answer = RecordAnswer(query.call, query.tool, digest)
    same = foreign = None
    for record in unclaimed:
        if record.outcome != "error" and _digest(query, record.arguments) == digest:
            if record.caller not in ("", query.caller):
                foreign = record
            elif record.outcome == "ok":
                return answer.replace(record=record.call, content=record.content)
            else:
                same = same or record
    if same:
        return answer.replace(record=same.call, warning=_warning(same))
    if foreign:
        return answer.replace(warning=f"{_warning(foreign)} It was another agent's, or had another context.")
    if digest in records.served:
        shown = described(query.tool, query.arguments)
        return answer.replace(warning=f"{_BEFORE} this call was made: {shown}. This would be one more.")
    effects = [each for each in unclaimed if each.outcome != "error"]
    if not effects or any(_digest(query, each.arguments) == digest for each in unclaimed):
        return answer
    others = f" There are {len(effects) - 1:,} more such calls." if len(effects) > 1 else ""
    return answer.replace(warning=_warning(effects[0]) + others)


def _warning(record: CallRecord) -> str:
    fate = "succeeded" if record.outcome == "ok" else "may have taken effect"
    return f"{_BEFORE} this call {fate}: {described(record.tool, record.arguments)}."


def _digest(query: RecordQuery, arguments: JsonObject) -> str:
    """Alike for arguments that the tool would get alike, whatever their order, slips and defaults."""
    known = query.parameters.get("properties")
    defaults = {
        name: schema["default"]
        for name, schema in (known.items() if isinstance(known, dict) else ())
        if isinstance(schema, dict) and "default" in schema
    }
    return _hash((query.tool, _whole(defaults | mended(query.parameters, arguments))))


def _hash(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def _whole(value: Any) -> Any:
    if type(value) is dict:
        return {name: _whole(each) for name, each in value.items()}
    if type(value) is list:
        return list(map(_whole, value))
    return int(value) if type(value) is float and value.is_integer() else value


def _event(answer: RecordAnswer, child: str | None = None) -> RecordChecked:
    return RecordChecked(
        call=answer.call,
        tool=answer.tool,
        record=answer.record,
        warning=answer.warning,
        digest=answer.digest,
        child=child,
    )


def _log_answer(step: Step, answer: RecordAnswer) -> None:
    """A recorded result has been through the hooks already."""
    step.log(_event(answer))
    if answer.record and not answer.warning:
        call, tool, content = answer.call, answer.tool, answer.content
        step.log(ToolExecuted(call=call, tool=tool, outcome="ok", content=content, record=answer.record))


WAITS = {RECORD: WaitKind({RecordQuery: _on_query, RecordAnswer: _on_answer})}
