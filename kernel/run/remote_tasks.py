"""A remote agent's task: logged as soon as it is known, and cancelled if its run ends first."""

from wakeline.kernel.effects import Caller, CancelRemote, RemoteCall
from wakeline.kernel.inputs import RemoteNoted, RemoteStopped
from wakeline.kernel.log.events import RemoteCancelled, RemoteTask
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Step


def call_of(state: State) -> RemoteCall | None:
    """For the call that is about to be announced."""
    run = state.run
    if run is None or run.backend == "local":
        return None
    return RemoteCall(
        run.message_id, run.tries > 0, run.remote_task, state.remote_contexts.get(run.agent, "")
    )


def on_noted(step: Step, noted: RemoteNoted) -> None:
    run = step.state.run
    known = run and (run.remote_task, step.state.remote_contexts.get(run.agent))
    if run and noted.key in step.state.pending and known != (noted.task, noted.context):
        step.log(RemoteTask(run=run.id, task_id=noted.task, context_id=noted.context))


def cancel_abandoned(step: Step) -> None:
    """After the outcome, so that a remote that is down delays no cancel."""
    left = step.state.abandoned
    if left and not step.state.pending:
        call = RemoteCall(left.message, True, left.task, step.state.remote_contexts.get(left.agent, ""))
        step.ask(
            CancelRemote(f"cancel:{left.run}", left.run, step.state.context, "", Caller(left.agent), call)
        )


def on_stopped(step: Step, stopped: RemoteStopped) -> None:
    if step.settle(stopped.key) and step.state.abandoned:
        step.log(RemoteCancelled(run=step.state.abandoned.run, error=stopped.error))


def give_up(step: Step, why: str) -> None:
    if left := step.state.abandoned:
        step.log(RemoteCancelled(run=left.run, error=why))
