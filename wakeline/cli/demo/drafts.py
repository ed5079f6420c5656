"""The scenes of speculation: a draft of the answer runs beside the routers, and wins or loses."""

from rich.text import Text

from wakeline.cli.demo.stage import ModelStrayed, Stage, only
from wakeline.cli.output import branch_tree
from wakeline.cli.output.render import time_text, tokens_text
from wakeline.kernel.log.events import AssistantMessage, Event
from wakeline.kernel.types.branch_kinds import ROUTERS
from wakeline.kernel.types.messages import text_of
from wakeline.projections.branches import Branch


async def winning_draft(stage: Stage) -> None:
    stage.tell(
        "Before this agent answers, routers pick its state, a skill and a reasoning mode. "
        "Those three model calls start at once, beside a draft of the answer.",
        "dim",
    )
    _, turn, draft = await _routed_turn(stage, "When are you open?")
    if picks := _picks(turn):
        raise ModelStrayed(f"The model picked {picks}, so the draft lost.")
    stage.confirm(
        draft.status == "committed",
        "No router picked anything, so the draft is the answer. "
        f"It had run for {time_text(draft.saved_ms)} by the time that they had all replied.",
    )


async def losing_draft(stage: Stage) -> None:
    events, turn, draft = await _routed_turn(stage, "Can you wrap a gift?")
    if not (picks := _picks(turn)):
        raise ModelStrayed("The model picked nothing, so the draft won.")
    replies = [each for each in only(AssistantMessage, events) if not each.branch]
    stage.confirm(
        draft.reason == "outranked"
        and all(each.adopted_from != draft.id for each in replies)
        and stage.streamed == "".join(text_of(each.blocks) for each in replies),
        f"The router picked {picks}, so draft {draft.id} lost, and no word of it was streamed.",
    )
    if (wasted := branch_tree.wasted(turn)).total_tokens:
        stage.tell(f"That is the price of speculation: {tokens_text(wasted)} for nothing.", "dim", label="  ")


async def _routed_turn(stage: Stage, prompt: str) -> tuple[list[Event], list[Branch], Branch]:
    """The log, the branches, and the first draft among them."""
    events = await stage.ask(prompt)
    turn = await stage.client.branches(stage.session)
    branch_tree.draw(stage.console, Text("The turn, as `wakeline branches` draws it:", "dim"), turn)
    return events, turn, next(each for each in turn if each.purpose == "draft")


def _picks(turn: list[Branch]) -> str:
    taken = [each for each in turn if each.purpose in ROUTERS and each.status == "committed"]
    return " and ".join(f"`{each.result}`" for each in taken)
