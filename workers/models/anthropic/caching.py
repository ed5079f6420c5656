"""Places up to three prompt-cache breakpoints, of the four that a request may have."""

from collections.abc import Sequence

from wakeline.kernel.types.messages import JsonObject


def mark_breakpoints(
    tools: Sequence[JsonObject], system: Sequence[JsonObject], messages: Sequence[JsonObject]
) -> None:
    # Tools come before the instructions in the prompt, so one mark covers both, for all sessions.
    shared = (system or tools)[-1:]
    # The last user turn writes the entry that the next request reads. The one before it is where the previous
    # request wrote, and needs a mark because the cache looks back only 20 blocks, less than a batch of calls.
    turn_ends = [message["content"][-1] for message in messages if message["role"] == "user"][-2:]
    for block in (*shared, *turn_ends):
        block["cache_control"] = {"type": "ephemeral"}
