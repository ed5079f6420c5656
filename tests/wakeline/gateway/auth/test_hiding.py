"""What a limited token sees of an event: the fields that its class marks, and nothing else."""

import msgspec
import pytest

from wakeline.gateway.auth.hiding import in_event
from wakeline.kernel.log.events import STORED, Commit, Conversational, Event, Public

# What limited tokens already rely on. A field in brackets is hidden in a branch's events.
COMMON = "session seq at run branch adopted_from"
SHOWN = {
    "user_message": "(blocks) key prompt correction step",
    "run_started": "agent version role resumed deadline wishes parent plan traceparent",
    "run_resolved": "plan",
    "handed_off": "agent previous",
    "run_taken_over": "crashes",
    "reasoning_started": "model version attempt message_count temperature max_output_tokens reserved capped "
    "reasoning_effort slot",
    "assistant_message": "(blocks) stop_reason provider model response_id usage duration_ms (output) "
    "withheld",
    "reasoning_failed": "kind duration_ms usage retry_at too_long retry_until fallback",
    "reasoning_deferred": "account reason ahead",
    "repair_tried": "suspect repair base",
    "repair_kept": "repair",
    "image_withheld": "first images",
    "context_compacted": "cause message_count kept_prompt",
    "tool_started": "call tool effect",
    "tool_retrying": "call tool attempt (message) retry_at duration_ms",
    "step_scheduled": "call step kind tool (arguments) effect reopened child",
    "step_cancelled": "call tool",
    "workflow_cancelled": "reason id",
    "tool_executed": "call tool outcome (content) duration_ms reconciled (kept) record",
    "tool_blocked": "call tool hook (reason)",
    "tool_reported_late": "call tool outcome (content) duration_ms (kept)",
    "hook_acted": "hook point action call",
    "approval_requested": "call tool kind arguments reason until version child",
    "approval_decided": "call tool decision by arguments reason",
    "child_started": "call agent child budget",
    "child_ended": "call child status failure_kind usage",
    "remote_task": "task_id context_id",
    "remote_cancelled": "",
    "guards_checked": "state check",
    "state_changed": "state previous cause",
    "plan_made": "steps",
    "branch_scheduled": "purpose optimization priority commits_as part",
    "branch_completed": "purpose optimization priority commits_as (result) stopped_at",
    "branch_committed": "purpose optimization priority commits_as usage saved_ms",
    "branch_discarded": "purpose optimization priority commits_as usage saved_ms reason",
    "branch_failed": "purpose optimization priority commits_as usage saved_ms kind",
    "branch_cancelled": "purpose optimization priority commits_as usage saved_ms reason",
    "run_waiting": "waiting_for until usage joined",
    "session_forked": "source source_seq states (kept)",
    "session_rewound": "to retried signals agent states",
    "record_requested": "call tool",
    "record_checked": "call tool record warning child",
    "run_succeeded": "text usage joined output artifacts files_withheld",
    "run_failed": "text usage joined kind mismatches final",
    "run_cancelled": "text usage joined reason",
    "commit": "id parent",
}


@pytest.mark.parametrize("branch", [None, "given"])
def test_each_event_shows_what_it_did(branch):
    for name, fields in SHOWN.items():
        kind = STORED.get(name, Commit)
        event = kind(**dict.fromkeys(kind.__struct_fields__, "given") | {"branch": branch})

        seen = in_event(event)

        shown = {name for name in kind.__struct_fields__ if getattr(seen, name) == getattr(event, name)}
        assert shown == {
            name.strip("()") for name in f"{COMMON} {fields}".split() if not (branch and name[0] == "(")
        }


class Noted(Event, kw_only=True, tag="noted"):
    count: Public[int]
    words: Conversational[str]
    secret: str
    secrets: tuple[str, ...]
    extra: str | None = None


@pytest.mark.parametrize(("branch", "words"), [(None, "Hello"), ("b1", "")])
def test_a_new_events_fields_are_hidden_unless_they_are_marked(branch, words):
    event = Noted(seq=3, branch=branch, count=1, words="Hello", secret="x", secrets=("x",), extra="x")

    assert in_event(event) == msgspec.structs.replace(event, words=words, secret="", secrets=(), extra=None)
