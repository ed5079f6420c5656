"""The names of due sets.

A session waits in its agent's. One that a worker had to pass on, for lack of some code, waits in that of the
version that it needs, where only workers that can run this version look.
"""

NEWEST = "newest"
SEPARATOR = "\0"


def for_version(agent: str, version: str) -> str:
    return f"{agent}{SEPARATOR}{version}"


def agent_of(queue: str) -> str:
    return queue.partition(SEPARATOR)[0]


def version_of(queue: str) -> str:
    """A version, `NEWEST`, or empty for an agent's own queue."""
    return queue.partition(SEPARATOR)[2]
