"""The command that chooses the version of an agent's new runs."""

from typing import Annotated

from cyclopts import CycloptsError, Parameter

from wakeline.admin import rollouts
from wakeline.cli.arguments.options import Json
from wakeline.cli.arguments.target import WRITE_DEFAULTS, WriteTarget
from wakeline.cli.output import terminal


async def rollout(
    agent: Annotated[str, Parameter(help="The agent's name.")],
    version: Annotated[str | None, Parameter(help="One that `wakeline agents` lists.")] = None,
    /,
    *,
    share: Annotated[
        float | None, Parameter(help="The share of sessions, from 0 to 1. Default: all.")
    ] = None,
    auto: Annotated[
        bool, Parameter(help="Go back to the newest version that a live worker was deployed with.")
    ] = False,
    json: Json = False,
    target: WriteTarget = WRITE_DEFAULTS,
) -> None:
    """Give either a VERSION, with or without `--share`, or only `--auto`.

    `--json` prints `agent`, `version` and `shares`, a list in which each item has a `version` and a `share`.
    """
    if auto == (version is not None) or (auto and share is not None):
        raise CycloptsError(msg="Give either a VERSION, with or without --share, or only --auto.")
    if share is not None and not 0 <= share <= 1:
        raise CycloptsError(msg=f"--share is {share:g}. Give a number from 0 to 1, such as 0.1 for a tenth.")
    # Connecting to write would create a namespace that is misspelt.
    async with target.read() as connection:
        await rollouts.check(connection, agent, version)
    async with target.write() as connection:
        route = await rollouts.roll_out(connection, agent, version, 1 if share is None else share)
        undeployed = await rollouts.undeployed(connection, agent, route.shares)
    if json:
        shares = [{"version": each, "share": round(part, 12)} for each, part in route.shares.items()]
        terminal.print_json({"agent": agent, "version": version, "shares": shares})
    else:
        terminal.write(terminal.stdout(), terminal.one_line(rollouts.describe(agent, route)) + "\n")
    for each in undeployed:
        terminal.say(f"No live worker was deployed with {each}. Its runs need one with its code.", "yellow")
    if share is not None and share < 1 and route.rest == version:
        terminal.say("No other version has a live worker, so it gets all sessions until one has.", "yellow")
