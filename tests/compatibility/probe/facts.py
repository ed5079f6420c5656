"""From JSON to facts: `usage.usd: number`, `blocks[text].text: string`, `status=failed`.

A `?` marks a field that some objects leave out.
"""

from collections import defaultdict

# Programs compare these fields' values, so each value is a fact.
_WORDS = {"case", "check", "code", "decision", "failure_kind", "kind", "outcome", "purpose", "role", "status"}
# What is inside these is the user's or a provider's.
_OPAQUE = {"arguments", "fields", "native", "output", "parameters", "responseSchema", "value"}
_TYPES = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}


class Facts:
    def __init__(self):
        self._objects, self._notes = defaultdict(list), defaultdict(set)

    def see(self, owner, row):
        self._objects[owner].append(row)

    def note(self, owner, fact):
        self._notes[owner].add(fact)

    def by_owner(self):
        return {
            owner: [*sorted(self._notes[owner]), *sorted({*_of_objects("", self._objects[owner])})]
            for owner in sorted({*self._objects, *self._notes})
        }


def envelope(event):
    """The fields that all events have. surface.txt has the rest, by type."""
    common = ("type", "session", "seq", "at", "run", "branch", "adopted_from")
    return {name: event[name] for name in common if name in event}


def _of_objects(prefix, objects):
    for name in {name for each in objects for name in each}:
        values = [each[name] for each in objects if name in each]
        path = prefix + name
        for value in values:
            told = f"={value}" if name in _WORDS and isinstance(value, str) else f": {_type(value)}"
            yield f"{path}{'?' * (len(values) < len(objects))}{told}"
        if name not in _OPAQUE:
            yield from _of_objects(f"{path}.", [each for each in values if isinstance(each, dict)])
            yield from _of_items(path, [item for each in values if isinstance(each, list) for item in each])


def _of_items(path, items):
    by_type = defaultdict(list)
    for item in items:
        if isinstance(item, dict):
            by_type[item.get("type", "")].append(item)
        else:
            yield f"{path}[]: {_type(item)}"
    for kind, objects in by_type.items():
        yield from _of_objects(f"{path}[{kind}].", objects)


def _type(value):
    return _TYPES.get(type(value), "number")
