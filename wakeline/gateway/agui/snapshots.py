"""Computes the snapshots that make a client's message list match the thread.

A client merges a snapshot. It updates the ids that it has in place, appends the others, and drops what is
left out, except that it keeps its reasoning if the snapshot has none. So one is not always enough.
"""

from wakeline.kernel.types.messages import JsonObject


def snapshots(held: list[JsonObject], wanted: list[JsonObject]) -> list[list[JsonObject]]:
    if held == wanted:
        return []
    ids = {each["id"] for each in wanted}
    drops_reasoning = _has_reasoning(wanted)
    kept = [each for each in held if each["id"] in ids or (_is_reasoning(each) and not drops_reasoning)]
    alike = 0
    while alike < min(len(kept), len(wanted)) and kept[alike]["id"] == wanted[alike]["id"]:
        alike += 1
    if alike == len(kept):
        return [wanted]
    # What is out of place is dropped first. Reasoning can be, once it has another role.
    start, stays = wanted[:alike], {each["id"] for each in wanted[:alike]}
    recast = [
        {"id": each["id"], "role": "assistant"}
        for each in kept[alike:]
        if _is_reasoning(each) and each["id"] not in stays
    ]
    steps = [start + recast, start] if recast and not _has_reasoning(start) else [start]
    return steps if start == wanted else [*steps, wanted]


def _has_reasoning(messages: list[JsonObject]) -> bool:
    return any(map(_is_reasoning, messages))


def _is_reasoning(message: JsonObject) -> bool:
    return bool(message["role"] == "reasoning")
