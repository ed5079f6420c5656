"""Delivers outbox messages between sessions: a child's prompt, a cancel, a child's waits and its result."""

import msgspec

from wakeline.kernel.log.commands import ChildEnds, OutboxMessage, Prompt, RecordQuery
from wakeline.kernel.run.result_size import cut_for_inbox
from wakeline.kernel.types import files
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.failures import Failure
from wakeline.kernel.types.messages import Content, File, Image, Text
from wakeline.kernel.types.steps import text_of_value
from wakeline.projections.results import Result
from wakeline.store.connection.link import CommandError
from wakeline.store.sessions import inbox
from wakeline.store.sessions.outbox import Address, DeletedOutcome
from wakeline.workers.common.logs import log
from wakeline.workers.runtime.services import Services


async def deliver(services: Services, sender: str, message: OutboxMessage) -> None:
    """Delivering twice is safe, since the receiver drops repeats."""
    store, command = services.store, message.command
    if isinstance(command, RecordQuery):
        command = command.replace(child=sender)
    if not isinstance(command, Prompt):
        try:
            await inbox.signal(store, message.to, command, sender=sender)
        except CommandError as error:
            log.error("Session %r is damaged, and misses a command from %r. %s", message.to, sender, error)
        return
    assert command.parent is not None
    address = Address("", parent=sender, call=command.parent.call, is_step=command.parent.is_step)
    prompt = command.replace(parent=command.parent.replace(session=sender))
    try:
        await inbox.accept(store, message.to, prompt, services.limits, address)
    except (Refused, CommandError) as error:
        failure = Failure("storage", str(error))
        failed = Result(session=message.to, run="", status="failed", text="", failure=failure)
        await deliver(services, message.to, of_result(services, address, failed))


def of_deletion(address: Address, deleted: DeletedOutcome) -> OutboxMessage:
    content = (Text("The delegate's session was deleted, so there is no answer."),)
    return OutboxMessage(address.parent, ChildEnds(address.call, "cancelled", content, deleted.usage))


def of_result(services: Services, address: Address, result: Result) -> OutboxMessage:
    """A child's outcome, in words for its parent's model, or as a value for its parent's function."""
    if address.is_step and result.status == "succeeded":
        value = text_of_value((result.text or None) if result.output is None else result.output)
        result = result.replace(text=value, artifacts=())
    parts: list[Content] = [Text(result.text)] if result.text else []
    if result.failure:
        parts = [Text(f"The delegate failed ({result.failure.kind}): {result.failure.message}")]
    elif result.status != "succeeded":
        parts = [Text("The delegate was cancelled before it had finished.")]
    for each in result.artifacts:
        shown = each if isinstance(each, Image) else each.replace(data=None)
        parts.append(shown if isinstance(shown, Image) else Text("\n" + msgspec.json.encode(shown).decode()))
        if not isinstance(each, Image) and each.data and files.is_document(each.media_type):
            parts.append(File(each.data, each.media_type or "", each.name))
    content = cut_for_inbox(tuple(parts) or (Text("The delegate gave an empty answer."),), services.limits)
    kind = result.failure.kind if result.failure else ""
    return OutboxMessage(address.parent, ChildEnds(address.call, result.status, content, result.usage, kind))
