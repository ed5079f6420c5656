"""Folds the remote's events in one attempt into a reply."""

from a2a import types as a2a

from wakeline.kernel.types.messages import Reply, ToolUse
from wakeline.workers.backends.a2a.artifacts import Content, Output
from wakeline.workers.backends.a2a.messages import ASK_USER, question_answered
from wakeline.workers.backends.base import Remember, RemoteTurn
from wakeline.workers.models.base import Emit, ModelFailure
from wakeline.workers.models.wire.assembly import label

MAX_ID_CHARS = 1024
_State = a2a.TaskState
# The states that wait for the user, each with a default question.
_ASKING = {
    _State.TASK_STATE_INPUT_REQUIRED: "The remote agent needs more input.",
    _State.TASK_STATE_AUTH_REQUIRED: "The remote agent needs authorization.",
}
_FAILED = {
    _State.TASK_STATE_FAILED: "the remote task failed",
    _State.TASK_STATE_REJECTED: "the remote rejected the task",
    _State.TASK_STATE_CANCELED: "the task was cancelled at the remote",
}
_SETTLED = {*_ASKING, *_FAILED, _State.TASK_STATE_COMPLETED}


class Progress:
    def __init__(self, turn: RemoteTurn, provider: str, emit: Emit, remember: Remember) -> None:
        self._turn, self._provider, self._remember = turn, provider, remember
        question = question_answered(turn, provider)
        self._asked = (question.native or {}) if question else {}
        self._output = Output(emit, self._asked.get("artifacts", {}))
        self._status = a2a.TaskStatus()
        self._message = a2a.Message()
        self._context = turn.context
        self.task = turn.task
        self.is_settled = False

    def see(self, event: a2a.StreamResponse) -> None:
        match event.WhichOneof("payload"):
            case "task":
                self.see_task(event.task)
            case "status_update":
                self._note(event.status_update.task_id, event.status_update.context_id)
                self._see_status(event.status_update.status)
            case "artifact_update":
                self._note(event.artifact_update.task_id, event.artifact_update.context_id)
                self._output.update(event.artifact_update)
            case "message":
                self._see_message(event.message)
            case _:
                raise ModelFailure("provider_stream", "the remote sent an event that is not A2A")

    def see_task(self, task: a2a.Task) -> None:
        self._note(task.id, task.context_id)
        self.see_artifacts(task)
        if has_message(task, self._turn.message_id) and task.history[-1].role == a2a.Role.ROLE_AGENT:
            self._message = task.history[-1]
        if not self._is_old_question(task.status):
            self._see_status(task.status)

    def see_artifacts(self, task: a2a.Task) -> None:
        self._output.replace_all(task.artifacts)

    def awaits_answer(self, task: a2a.Task) -> bool:
        """Whether this turn's answer is still to be sent. After a login, a task may go on without one."""
        if not self._asked or task.status.state not in _ASKING or has_message(task, self._turn.message_id):
            return False
        return not self._turn.is_repeat or self._is_old_question(task.status)

    def reply(self) -> Reply:
        state, closing = self._status.state, Content()
        closing.add((self._message if state == _State.TASK_STATE_COMPLETED else self._status.message).parts)
        if state in _FAILED:
            raise ModelFailure("provider_permanent", f"{_FAILED[state]}: {closing.text or 'no reason given'}")
        reply = Reply((), provider=self._provider, response_id=label(self.task or self._message.message_id))
        if state not in _ASKING:
            return reply.replace(blocks=tuple(self._output.blocks(closing)))
        # The log keeps `native`, so whichever worker sends the answer knows what the task had done by now.
        native = {**_status_identity(self._status), "artifacts": self._output.fingerprints()}
        ask = ToolUse(ASK_USER, {"question": closing.text or _ASKING[state]}, native=native)
        return reply.replace(
            blocks=(*self._output.blocks(Content()), *closing.files, ask), stop_reason="tool_calls"
        )

    def _see_status(self, status: a2a.TaskStatus) -> None:
        self._status, self.is_settled = status, status.state in _SETTLED
        if status.message.parts:
            self._message = status.message

    def _see_message(self, message: a2a.Message) -> None:
        self._message = message
        # A message is the whole reply only if no task has reported a state.
        if not self._status.state:
            self._keep(self.task, message.context_id)
            self._see_status(a2a.TaskStatus(state=_State.TASK_STATE_COMPLETED))

    def _is_old_question(self, status: a2a.TaskStatus) -> bool:
        """Whether this is the question already answered. A task shows it, maybe without text, for a while."""
        if not self._asked or status.state not in _ASKING:
            return False
        marks = _status_identity(status)
        return marks["at"] == self._asked["at"] and marks["message"] in ("", self._asked["message"])

    def _note(self, task: str, context: str) -> None:
        if not task or self.task not in ("", task):
            raise ModelFailure("provider_stream", "the remote spoke of another task, or of none")
        self._keep(task, context)

    def _keep(self, task: str, context: str) -> None:
        if max(len(task), len(context)) > MAX_ID_CHARS:
            raise ModelFailure("limit", f"the remote gave an id of over {MAX_ID_CHARS:,} characters")
        # Keep an attempt's first context id, so that a remote that keeps changing it cannot flood the log.
        if task != self.task or (context and not self._context) or (not task and context):
            self.task, self._context = task, context or self._context
            self._remember(self.task, self._context)


def has_message(task: a2a.Task, message_id: str) -> bool:
    return any(message.message_id == message_id for message in task.history)


def _status_identity(status: a2a.TaskStatus) -> dict[str, str]:
    # Some task stores keep only milliseconds.
    at = f"{status.timestamp.seconds}.{status.timestamp.nanos // 1_000_000:03}"
    return {"at": at, "message": label(status.message.message_id)}
