"""Where the prompt cache's breakpoints go. A request may have four; these are three."""

from collections.abc import Sequence

from wakeline.kernel.types.messages import JsonObject


def mark_breakpoints(
    tools: Sequence[JsonObject], system: Sequence[JsonObject], messages: Sequence[JsonObject]
) -> None:
    # Tools come before the instructions in the prompt, so one mark covers both, for all sessions.
    shared = (system or tools)[-1:]
    # The last user turn writes the entry that the next request reads. The one before it is where the previous
    # request wrote: the cache looks back only 20 blocks from a mark, and one batch of calls can be longer.
    turn_ends = [message["content"][-1] for message in messages if message["role"] == "user"][-2:]
    for block in (*shared, *turn_ends):
        block["cache_control"] = {"type": "ephemeral"}
