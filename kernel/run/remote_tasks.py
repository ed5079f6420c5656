"""A remote agent's task: logged as soon as it is known, and cancelled if its run ends first."""

from wakeline.kernel.effects import Caller, CancelRemote, RemoteCall
from wakeline.kernel.inputs import RemoteStopped, RemoteTaskReported
from wakeline.kernel.log.events import RemoteCancelled, RemoteTask
from wakeline.kernel.state.run_state import RunState
from wakeline.kernel.state.state import State
from wakeline.kernel.step import Step


def call_of(state: State, run: RunState) -> RemoteCall:
    """The remote ids for the model call that is about to be announced."""
    context = state.remote_contexts.get(run.agent, "")
    return RemoteCall(run.message_id, run.call.tries > 0, run.call.remote_task, context)


def on_task_reported(step: Step, noted: RemoteTaskReported) -> None:
    run = step.state.run
    known = run and (run.call.remote_task, step.state.remote_contexts.get(run.agent))
    if run and noted.key in step.state.pending and known != (noted.task, noted.context):
        step.log(RemoteTask(task_id=noted.task, context_id=noted.context))


def cancel_abandoned(step: Step) -> None:
    """Cancel the task that a run left. This follows the outcome, so a remote that is down cannot delay it."""
    task = step.rules.task_to_cancel(step.state)
    if task and not step.state.pending:
        call = RemoteCall(task.message, True, task.task, step.state.remote_contexts.get(task.agent, ""))
        key = f"cancel:{task.run}"
        step.ask(CancelRemote(key, task.run, step.state.context, "", Caller(task.agent), call))


def on_stopped(step: Step, stopped: RemoteStopped) -> None:
    if step.settle(stopped.key) and step.state.abandoned:
        step.log(RemoteCancelled(run=step.state.abandoned.run, error=stopped.error))


def give_up(step: Step, why: str) -> None:
    if task := step.rules.task_to_cancel(step.state):
        step.log(RemoteCancelled(run=task.run, error=why))
