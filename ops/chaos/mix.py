"""What each session of a trial is sent. The first seven sessions have every kind."""

from typing import NamedTuple

from ops.chaos.record import EARLY_SIGNAL, SIGNAL, SLEEP, TIMEOUT, WORKFLOW, Sent

PROMPTS_A_SESSION = 4
_WAITS = SLEEP, EARLY_SIGNAL, SIGNAL, TIMEOUT
_SIGNAL_SECONDS = 3600
"""Longer than any trial, so a lost signal loses its prompt."""


class Turn(NamedTuple):
    sent: Sent
    agent: str = "shop"
    delay_seconds: float = 0
    is_after_archiving: bool = False


def plain(number: int, place: int) -> Turn:
    return Turn(Sent(f"s{number}", f"s{number}.{place}"))


def mixed(number: int, place: int) -> Turn:
    """Only a session's last prompt is delayed, so the order accepted is still the order to run in."""
    session, agent, kind = f"s{number}", "shop", ""
    text = f"{session}.{place}"
    # From a moment to more than a lease.
    seconds = (1 + number % 29) / 20
    if number % 7 in (2, 5):
        agent, kind = "order", WORKFLOW
    elif place == 1:
        kind = _WAITS[number // 2 % len(_WAITS)]
    is_signalled = kind in (EARLY_SIGNAL, SIGNAL)
    text += f" {kind} {_SIGNAL_SECONDS if is_signalled else seconds}" if kind else ""
    return Turn(
        Sent(session, text, kind=kind, wait_seconds=seconds if kind and not is_signalled else 0),
        agent,
        delay_seconds=seconds if place == PROMPTS_A_SESSION - 1 and number % 3 == 1 else 0,
        is_after_archiving=place == 1 and is_awaited_in_archive(number),
    )


def is_awaited_in_archive(number: int) -> bool:
    return number % 3 == 0


def is_retried(number: int) -> bool:
    return number % 11 in (2, 3)
