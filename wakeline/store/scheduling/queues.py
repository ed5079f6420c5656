"""The names of due sets.

A session normally waits in its agent's due set. If a worker lacks the code for it, it moves to the due set
of the version that it needs. Only workers that can run that version claim from there.

If its run has a deadline or an expiry, the partition's `timers` bring it back to any worker of the agent.
"""

from wakeline.store.scheduling.routes import Route, route_in

NEWEST = "newest"
SEPARATOR = "\0"
_FORMAT = "format-"


def for_version(agent: str, version: str) -> str:
    return f"{agent}{SEPARATOR}{version}"


def agent_of(queue: str) -> str:
    return queue.partition(SEPARATOR)[0]


def version_of(queue: str) -> str:
    """A version, a pseudo-version, or empty for an agent's own due set."""
    return queue.partition(SEPARATOR)[2]


def for_format(least: int) -> str:
    """A pseudo-version, which any worker that reads this storage format can run."""
    return f"{_FORMAT}{least}"


def format_of(version: str) -> int:
    """The inverse of `for_format`, and 0 for a real version."""
    number = version.removeprefix(_FORMAT)
    return int(number) if number != version and number.isdecimal() else 0


def for_new_run(route: Route, version: str) -> str:
    """A pseudo-version, for a prompt that the route gives `version`. A later route may give it another."""
    return f"{NEWEST} {route.stamp} {version}" if len(route.shares) > 1 else NEWEST


def version_needed(queue: str, route: Route) -> str:
    """The version that a due set's sessions need. Empty after a change of route: any worker may look."""
    version = version_of(queue)
    if not version.startswith(NEWEST):
        return version
    return next((each for each in route.shares if for_new_run(route, each) == version), "")


def version_in(stored: bytes | None, session: str) -> str:
    """The version that a stored route gives a session's new runs."""
    return route_in(stored).version_for(session)
