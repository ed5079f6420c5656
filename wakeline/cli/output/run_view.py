"""Prints a run live: the reply's tokens, and a short note for each step."""

import contextlib

from rich.console import Console
from rich.text import Text

from wakeline.admin.wording import counted
from wakeline.cli.output.render import (
    EXCERPT,
    OUTCOME_STYLES,
    call_text,
    decision_text,
    details,
    use_text,
    wake_text,
)
from wakeline.cli.output.step_names import StepNames
from wakeline.cli.output.terminal import is_terminal, one_line, sanitized, stderr, stdout, write
from wakeline.cli.output.tool_progress import ToolProgress
from wakeline.client.run import Run
from wakeline.client.viewer import Delta, Item, Progress, Reset, StreamEvent
from wakeline.kernel.log import events as ev
from wakeline.kernel.types.messages import ToolUse
from wakeline.kernel.types.steps import WAIT_STEPS
from wakeline.projections.results import Result, result_of

_PICKS = {"skill": "Skill", "reasoning": "Reasoning mode"}
_CANCELS = {
    "interrupt": "was interrupted by a newer prompt",
    "restored": "was cancelled, as it was unfinished in a backup",
    "discarded": "was cancelled: its variants were discarded",
    "stale": "was cancelled: a newer prompt came before a variant was committed",
    "expired": "was cancelled: no variant was committed in time",
}


class RunView:
    """
    Args:
        answer: Where the words of replies go, if not to `notes`.
        live: If false, no token is shown as it comes, and `answer` gets only a run's final answer.
        since: A committed branch or a call whose wait has ended. What came before that is left out.
    """

    def __init__(
        self,
        run: Run,
        notes: Console,
        *,
        answer: Console | None = None,
        live: bool = True,
        since: str | None = None,
    ) -> None:
        self.run, self.joined, self._progress = run, set[str | None](), ToolProgress(notes)
        self._notes, self._answer, self._live, self._since = notes, answer or notes, live, since
        self._cursor: str | None = None
        # The console and kind of the tokens whose line is not ended yet.
        self._open: tuple[Console, str] | None = None
        self._words = self._last_failure = ""
        self._has_voided = False
        self._picks: dict[str | None, str] = {}
        self._plan: tuple[str, ...] = ()
        self.steps = StepNames()
        # The calls whose end has had its line, so that their result would say nothing new.
        self._settled: set[str] = set()

    async def show(self) -> Result:
        """Show the run as it happens, until it ends or waits. Called again, it goes on from there."""
        stop = None
        try:
            async with contextlib.aclosing(self.run.stream(self._cursor)) as items:
                async for item in items:
                    event, self._cursor = None, item.cursor
                    if isinstance(item, StreamEvent):
                        if type(item.event) is ev.ToolExecuted and item.event.tool in WAIT_STEPS:
                            self._settled.add(item.event.call)
                        item = item.replace(event=(event := self.steps.named(item.event)))
                    self._progress.see(event)
                    if self._since is None or _is_start(event, self._since):
                        self._since = None
                        self._see(item)
                    # The stream goes on past a wait that has been decided.
                    if isinstance(event, ev.RunEnded | ev.RunWaiting):
                        stop = event
        finally:
            self._end_line()
        return result_of(stop) if stop else await self.run.result()

    def _see(self, item: Item) -> None:
        if isinstance(item, Delta):
            self._tokens(item.kind, item.text)
        elif isinstance(item, Reset):
            self._has_voided, self._words = self._live and bool(self._words), ""
        elif isinstance(item, Progress):
            if self._open:
                self._end_line()
            self._progress.show(item)
        elif item.event.branch:
            self._branch_event(item.event)
        elif isinstance(item.event, ev.RunEnded):
            self._end(item.event)
        else:
            self._event(item.event)

    def _end_line(self) -> None:
        self._progress.erase()
        line, self._open = self._open, None
        if line:
            write(line[0], "\n")

    def _tokens(self, kind: str, text: str) -> None:
        if kind == "text":
            self._words += text
            if not self._live:
                return
        console = self._answer if kind == "text" else self._notes
        if self._open != (console, kind):
            self._end_line()
        write(console, text, "" if kind == "text" else "dim italic")
        self._open = None if text.endswith("\n") else (console, kind)

    def _branch_event(self, event: ev.Event) -> None:
        """Of a branch's events, only a router's pick that takes effect is shown."""
        if type(event) is ev.BranchCompleted and event.purpose in _PICKS:
            self._picks[event.branch] = f"{_PICKS[event.purpose]}: {event.result}"
        elif type(event) is ev.BranchCommitted and event.branch in self._picks:
            self._note(f"· {self._picks[event.branch]}", "dim")

    def _event(self, event: ev.Event) -> None:
        match event:
            case ev.ReasoningStarted():
                self._set_words_aside()
            case ev.AssistantMessage():
                self._end_line()
                for call in (block for block in event.blocks if type(block) is ToolUse):
                    self._set_words_aside()
                    self._note(f"→ {call_text(call, EXCERPT)}", "cyan")
            case ev.StepScheduled():
                self._note(f"→ {details(event)}", "cyan")
            case ev.StepCancelled() | ev.WorkflowCancelled():
                self._note(f"✗ {details(event)}", "yellow")
            case ev.ToolExecuted() if event.call not in self._settled:
                self._note(f"← {details(event)}", OUTCOME_STYLES[event.outcome])
            case ev.ToolRetrying():
                self._note(f"↻ {details(event)}", "yellow")
            case ev.ToolReportedLate():
                self._note(f"← late: {details(event)}", "yellow")
            case ev.ToolBlocked() if event.call not in self._settled:
                self._note(f"✗ {details(event)}", "yellow")
            case ev.HookActed() if event.action not in ("blocked", "asked"):
                self._note(f"· {details(event)}", "magenta")
            case ev.RepairTried():
                self._note(f"↻ Refused: {self._last_failure.removesuffix('.')}. {details(event)}", "yellow")
            case ev.ReasoningFailed():
                self._last_failure = one_line(event.message, EXCERPT)
                void = " The reply above is void." if self._has_voided else ""
                self._has_voided = False
                if event.retry_at:
                    self._note(f"↻ The model call failed: {details(event)}{void}", "yellow")
                elif void:
                    self._note(f"!{void}", "yellow")
            case ev.ReasoningDeferred():
                self._note(f"… The model call waits {details(event)}.", "yellow")
            case ev.RunTakenOver():
                self._note("↻ The run's worker was lost. Another has taken over.", "bold magenta")
            case ev.ContextCompacted():
                self._note(f"· {counted(event.message_count, 'older message')} summarised", "dim")
            case ev.ImageWithheld():
                self._note(f"! {details(event)}", "yellow")
            case ev.UserMessage() if event.correction or event.prompt:
                self.joined.add(event.prompt)
                self._set_words_aside()
                self._note(f"+ {details(event)}", "blue")
            case ev.UserMessage() if event.step:
                self._set_words_aside()
                self._note(f"· {self._step(event.step)}", "dim")
            case ev.StateChanged():
                self._set_words_aside()
                self._note(f"· State: {details(event)}", "dim")
            case ev.PlanMade() if event.steps:
                self._plan = event.steps
                self._note(f"· A plan of {counted(len(event.steps), 'step')}", "dim")
            case _:
                self._team_event(event)

    def _team_event(self, event: ev.Event) -> None:
        match event:
            case ev.RunResolved():
                self._note(f"· Resolved to {details(event)}", "dim")
            case ev.HandedOff():
                self._note(f"· {event.previous} hands over to {event.agent}", "magenta")
            case ev.ChildStarted():
                self._note(f"· Delegated to {details(event)}", "dim")
            case ev.ChildEnded():
                self._note(f"· Delegate {details(event)}", "dim")
            case ev.RemoteTask():
                self._note(f"· Remote {details(event)}", "dim")
            case ev.ApprovalRequested() if event.child:
                # The run's own calls have had their line.
                self._note(f"→ {use_text(event.tool, event.arguments, EXCERPT)}, by a delegate", "cyan")
            case ev.WaitEnded() if event.reason != "withdrawn":
                self._note(f"· {wake_text(event)}", "dim")
            case ev.ApprovalDecided():
                decided = decision_text(event.decision, event.by, event.arguments, event.reason)
                if event.decision in ("approve", "answer"):
                    self._note(f"✓ {event.tool} {decided}", "green")
                else:
                    self._settled.add(event.call)
                    self._note(f"✗ {event.tool} {decided}", "yellow")

    def _step(self, number: int) -> str:
        if number > len(self._plan):
            return "The plan is carried out."
        return f"Step {number}: {one_line(self._plan[number - 1], EXCERPT)}"

    def _end(self, event: ev.RunEnded) -> None:
        self._end_line()
        if type(event) is ev.RunSucceeded:
            # A hook may have given the run another answer than the one that was streamed.
            if event.text and not (self._live and event.text == self._words):
                write(self._answer, event.text.removesuffix("\n") + "\n")
            return
        self._set_words_aside()
        if type(event) is ev.RunFailed:
            self._notes.print(Text(sanitized(f"✗ The run failed ({event.kind}): {event.message}"), "red"))
        elif type(event) is ev.RunCancelled:
            self._note(f"✗ The run {_CANCELS.get(event.reason, 'was cancelled')}.", "yellow")

    def _set_words_aside(self) -> None:
        """The last reply turned out not to be the answer. If it was held back, it is printed as a note."""
        words, self._words = self._words, ""
        if words and not self._live:
            self._end_line()
            write(self._notes, words.removesuffix("\n") + "\n")

    def _note(self, text: str, style: str) -> None:
        self._end_line()
        self._notes.print(Text(one_line(text), style))


def terminal_view(run: Run, since: str | None) -> RunView:
    # A pipe cannot take back the tokens of a failed attempt, so it gets only the final answer.
    answer = stdout()
    return RunView(run, stderr(), answer=answer, live=is_terminal(answer), since=since)


def _is_start(event: ev.Event | None, since: str) -> bool:
    if isinstance(event, ev.ApprovalDecided | ev.WaitEnded):
        return event.call == since
    return isinstance(event, ev.RunEnded) or (type(event) is ev.BranchCommitted and event.branch == since)
