"""Hiding names what to take out, so a new field would be shown unless something asks for a decision."""

import typing

import pytest

from wakeline.gateway.auth.hiding import in_event
from wakeline.kernel.log.events import Commit, StoredEvent

# What a limited token may see. A field in brackets is hidden in a branch's events.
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
    "tool_executed": "call tool outcome (content) duration_ms reconciled",
    "tool_blocked": "call tool hook (reason)",
    "tool_reported_late": "call tool outcome content duration_ms",
    "hook_acted": "hook point action call",
    "approval_requested": "call tool kind arguments reason until version child",
    "approval_decided": "call tool decision by arguments reason",
    "child_started": "call agent child budget",
    "child_ended": "call child status usage",
    "remote_task": "task_id context_id",
    "remote_cancelled": "",
    "guards_checked": "state check",
    "state_changed": "state previous cause",
    "plan_made": "steps",
    "branch_scheduled": "purpose optimization priority commits_as (variant) part",
    "branch_completed": "purpose optimization priority commits_as (result) stopped_at",
    "branch_committed": "purpose optimization priority commits_as usage saved_ms",
    "branch_discarded": "purpose optimization priority commits_as usage saved_ms reason",
    "branch_failed": "purpose optimization priority commits_as usage saved_ms kind (message)",
    "branch_cancelled": "purpose optimization priority commits_as usage saved_ms reason",
    "run_waiting": "waiting_for until usage joined",
    "session_forked": "source source_seq states",
    "run_succeeded": "text usage joined output artifacts",
    "run_failed": "text usage joined kind mismatches",
    "run_cancelled": "text usage joined reason",
    "commit": "id parent",
}


@pytest.mark.parametrize("branch", [None, "given"])
def test_each_field_of_each_event_is_either_hidden_or_known_to_be_shown(branch):
    for kind in typing.get_args(StoredEvent | Commit):
        event = kind(**dict.fromkeys(kind.__struct_fields__, "given") | {"branch": branch})
        listed = f"{COMMON} {SHOWN.get(event.type, '')}".split()

        seen = in_event(event)

        shown = {name for name in kind.__struct_fields__ if getattr(seen, name) == getattr(event, name)}
        assert shown == {name.strip("()") for name in listed if not (branch and name[0] == "(")}, (
            f"Decide what a limited token sees of `{event.type}`. Hide a field in gateway/hiding.py, "
            "or for branches in projections/withholding.py, or else add it to SHOWN."
        )
