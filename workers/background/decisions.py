"""Validates decisions before they are posted, so that a mistaken one does not use up an approval."""

from collections.abc import Sequence

from wakeline.kernel.admission.checks import invalid
from wakeline.kernel.log.commands import TOOL_WAITS, Decision
from wakeline.kernel.types.errors import StorageError
from wakeline.kernel.types.steps import APPROVAL
from wakeline.projections.approvals import approvals_of
from wakeline.store.keys import SessionKeys
from wakeline.store.sessions import inbox, log
from wakeline.store.shared import agents
from wakeline.store.store import Store
from wakeline.workers.tools.schema_validation import validation_error


async def decide(store: Store, keys: SessionKeys, decision: Decision, entry: str = "") -> bool:
    """Post a decision. False if the call no longer waits. Raises NotFound or Refused."""
    if decision.arguments is not None or decision.decision == "answer":
        await check(store, keys, [decision])
    return await inbox.settle(store, keys.session, decision, entry)


async def check(store: Store, keys: SessionKeys, decisions: Sequence[Decision]) -> None:
    """Raises Refused if an approval does not fit its call. The worker checks edited arguments again."""
    try:
        waiting = {each.call: each for each in await approvals_of(store, keys)}
    except StorageError:
        return  # The run fails with this error when a worker loads it.
    for decision in decisions:
        approval = waiting.get(decision.call)
        if approval is None and (kind := await log.kind_asked(store, keys, decision.call)) in TOOL_WAITS:
            raise inbox.wrong_kind(decision.call, kind)
        is_plain = decision.decision != "answer" and decision.arguments is None
        if approval and approval.tool == APPROVAL and not is_plain:
            raise invalid("A workflow's approval is a yes or a no. Approve it with no arguments, or deny it.")
        if approval is None or decision.decision != "approve":
            continue
        if approval.kind != "approval":
            raise inbox.wrong_kind(decision.call, approval.kind)
        if decision.arguments is not None and (
            found := await agents.readable_definition(store, approval.version)
        ):
            spec = found.all_tools.get(approval.tool)
            if spec and (fault := validation_error(spec.parameters, decision.arguments)):
                raise invalid(f"The arguments do not fit `{approval.tool}`. {fault}. The call still waits.")
