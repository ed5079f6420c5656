"""The kernel counts in milliseconds since the epoch; events show RFC 3339 times."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_MS = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND
_LONGEST_SECONDS = 3650 * 24 * 3600


def time_of(ms: int) -> datetime:
    # A sender's deadline, with its offset, can lie outside the years that a datetime holds.
    return _EPOCH + min(max(ms, 0), _LAST_MS) * _MILLISECOND


def duration_ms(duration: object) -> int | None:
    """Seconds or a `timedelta`, rounded up. None for anything else, and for over ten years."""
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if (
        isinstance(seconds, bool)
        or not isinstance(seconds, int | float)
        or not abs(seconds) <= _LONGEST_SECONDS
    ):
        return None
    return -(timedelta(seconds=-seconds) // _MILLISECOND)


def ms_of(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND
