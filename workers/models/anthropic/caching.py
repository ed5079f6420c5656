"""Places up to three prompt-cache breakpoints, of the four that a request may have."""

from collections.abc import Sequence
from itertools import islice

from wakeline.kernel.types.messages import JsonObject

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


def mark_breakpoints(
    tools: Sequence[JsonObject], system: Sequence[JsonObject], messages: list[JsonObject]
) -> None:
    # Tools come before the instructions in the prompt, so one mark covers both, for all sessions.
    for block in (system or tools)[-1:]:
        block.update(_BREAKPOINT)
    # The last user turn writes the entry that the next request reads. The one before it is where the previous
    # request wrote, and needs a mark because the cache looks back only 20 blocks, less than a batch of calls.
    for at in islice((at for at in reversed(range(len(messages))) if messages[at]["role"] == "user"), 2):
        *blocks, last = messages[at]["content"]
        messages[at] = {
            "role": "user",
            "content": [*blocks, last | _BREAKPOINT],
        }  # Requests share the original.
