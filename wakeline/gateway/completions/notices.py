"""Says in words what a parked run waits for, since the protocol has nothing else that a chat app shows."""

import re

import msgspec

from wakeline.kernel.log.events import Wait
from wakeline.kernel.types.steps import APPROVAL

_MOST_LISTED = 10
_EXCERPT = 500
_NOTICE = re.compile(r"^Waiting (for|until) ", re.MULTILINE)


def question_in(wait: Wait) -> str:
    return str(wait.arguments.get("question") or wait.tool).strip()


def notice(waits: list[Wait], *, is_queued: bool) -> list[str]:
    """Its paragraphs. Of several questions it asks the first, which the user's next message answers."""
    others = [each for each in waits if each.kind != "question"]
    lines = list(dict.fromkeys(map(_line, others)))
    if len(lines) > _MOST_LISTED:
        lines[_MOST_LISTED:] = [f"Waiting for {len(lines) - _MOST_LISTED:,} more."]
    if is_queued:
        lines.append("Your message is stored, and will be read after that.")
    return lines + [question_in(each) for each in waits if each.kind == "question"][:1]


def _line(wait: Wait) -> str:
    match wait.kind:
        case "approval" if wait.tool == APPROVAL:
            return f"Waiting for approval: {wait.reason}"
        case "approval":
            return f"Waiting for approval of {_call(wait)}. {wait.reason}".strip()
        case "sleep" if wait.until:
            return f"Waiting until {wait.until:%Y-%m-%d %H:%M:%S} UTC."
        case "signal":
            return f"Waiting for the signal `{wait.name}`."
        case "branch":
            return "Waiting for a choice among variants."
    return f"Waiting for the result of {_call(wait)}."


def _call(wait: Wait) -> str:
    # JSON is one line, and with this escape nothing in it ends the code span.
    arguments = msgspec.json.encode(wait.arguments).decode().replace("`", "\\u0060")
    cut = arguments if len(arguments) <= _EXCERPT else arguments[:_EXCERPT] + "…"
    return f"`{wait.tool}`" + (f" with `{cut}`" if wait.arguments else "")


def came_before(question: str, reply: str | None) -> bool:
    """Whether the client's last reply is a notice without this question, which its user has then not seen."""
    return bool(reply and _NOTICE.search(reply) and "".join(question.split()) not in "".join(reply.split()))
