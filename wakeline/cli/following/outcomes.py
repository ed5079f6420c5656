"""Waits for a run, and prints where it stopped: at its answer, or at what a person must decide."""

import asyncio
import shlex

import msgspec
from rich.text import Text

from wakeline.cli.following.attending import exit_code, minding_workers
from wakeline.cli.look.branches import branches_of_run, json_row
from wakeline.cli.output import branch_tree, parked, terminal
from wakeline.cli.output.exit_codes import TIMED_OUT
from wakeline.cli.output.run_view import RunView
from wakeline.client.run import Run
from wakeline.projections.approvals import approvals_of
from wakeline.projections.branches import Branch
from wakeline.projections.results import Result
from wakeline.store.sessions import log
from wakeline.store.store import Store


async def attend(
    store: Store,
    run: Run,
    timeout: float | None,
    json: bool,
    flags: str,
    *,
    since: str | None = None,
    spent: float = 0,
) -> int:
    """Returns the exit code.

    Args:
        flags: They end each command that is suggested.
        since: A committed branch or a decided call, from which the run is shown.
        spent: The seconds of `timeout` that have passed already.
    """
    keys = store.keys.of(run.session)
    try:
        async with (
            minding_workers(store, run.session, run.id, flags),
            asyncio.timeout(timeout and timeout - spent),
        ):
            result = await (run.result() if json else _show(run, since))
    except asyncio.CancelledError:
        terminal.say(f"\nThe run goes on.{_ways_on(run, flags)}")
        raise
    except TimeoutError:
        marks = await log.run_marks(store, keys, run.id)
        if not marks or not (marks.end or marks.waiting):
            late = f"The run has not ended after {timeout:g} s, and goes on."
            terminal.say(late + _ways_on(run, flags), "yellow")
            if json:
                status = "running" if marks and marks.start else "queued"
                _print_result(Result(session=run.session, run=run.id, status=status, text=""))
            return TIMED_OUT
        result = await (run.result() if json else _show(run, since))
    if any(each.kind != "branch" for each in result.waiting_for):
        await _print_calls(store, result, json, flags)
    elif result.status == "waiting":
        variants = [
            each for each in await branches_of_run(store, keys, result.run) if each.purpose == "variant"
        ]
        if json:
            for each in variants:
                terminal.print_json({"type": "branch", **json_row(run.session, each)})
        else:
            _print_variants(variants)
            _say_how_to_choose(result, flags)
    if json:
        _print_result(result)
    return exit_code(result)


async def _show(run: Run, since: str | None) -> Result:
    # A pipe cannot take back the tokens of a failed attempt, so it gets only the final answer.
    answer = terminal.stdout()
    live = terminal.is_terminal(answer)
    return await RunView(run, terminal.stderr(), answer=answer, live=live, since=since).show()


async def _print_calls(store: Store, result: Result, json: bool, flags: str) -> None:
    waiting = await approvals_of(store, store.keys.of(result.session))
    if json:
        for each in waiting:
            terminal.print_json({"type": "approval", **parked.json_row(each)})
    elif waiting:
        parked.say_how_to_decide(waiting, flags)
    else:
        terminal.say("The run waited for a person, and someone has just decided. It goes on.")


def _ways_on(run: Run, flags: str) -> str:
    name = shlex.quote(run.session)
    return (
        f"\nTo watch it: wakeline events {name} --follow{flags}\nTo end it:   wakeline cancel {name}{flags}"
    )


def _print_variants(variants: list[Branch]) -> None:
    console = terminal.stdout()
    for each in variants:
        terminal.print_hanging(console, Text.assemble((each.id, "bold"), "  "), branch_tree.title_of(each))
        if each.result:
            terminal.print_indented(console, each.result.removesuffix("\n"))
        if remark := branch_tree.remark_on(each, variants):
            terminal.print_indented(console, f"({remark})", "yellow")
        console.print()


def _say_how_to_choose(result: Result, flags: str) -> None:
    terminal.say("The run waits for you to commit one:")
    for each in result.waiting_for:
        command = f"  wakeline branch commit {shlex.quote(result.session)} {each.id}{flags}"
        terminal.stderr().print(terminal.one_line(command), style="cyan")


def _print_result(result: Result) -> None:
    failure = result.failure
    terminal.print_json(
        {
            "type": "result",
            "session": result.session,
            "run": result.run,
            "status": result.status,
            "text": result.text,
            "output": result.output,
            "failure_kind": failure and failure.kind,
            "failure_message": failure and failure.message,
            **msgspec.structs.asdict(result.usage),
        }
    )
