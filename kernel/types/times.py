"""The kernel counts in milliseconds since the epoch; events show RFC 3339 times."""

from datetime import UTC, datetime, timedelta

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_MS = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MILLISECOND


def time_of(ms: int) -> datetime:
    # A sender's deadline, with its offset, can lie outside the years that a datetime holds.
    return _EPOCH + min(max(ms, 0), _LAST_MS) * _MILLISECOND


def ms_of(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND
