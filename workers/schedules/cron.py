"""The times of a cron line in a zone."""

from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from wakeline.kernel.admission.checks import check_name, invalid, quoted
from wakeline.kernel.types.times import ms_of, time_of

NEVER_MS = 2**52
_HOUR_MS = 3_600_000
_COUNTED_MS = 366 * 24 * _HOUR_MS


class Cron:
    def __init__(self, line: str, timezone: str) -> None:
        """Raises Refused."""
        self._line = check_name("cron", line)
        try:
            # A machine's own zone could differ from one worker to the next.
            if check_name("timezone", timezone) == "localtime":
                raise LookupError
            self._zone = ZoneInfo(timezone)
        except (LookupError, ValueError, OSError):
            raise invalid(
                f"The `timezone` {quoted(timezone)} is unknown. Give an IANA name, like Europe/Oslo or UTC."
            ) from None
        try:
            self._fields = CronSim(line, time_of(0))
            next(self._fields)
        except (CronSimError, AssertionError, StopIteration) as error:
            fault = "It matches no date" if isinstance(error, StopIteration) else str(error) or "Bad step"
            raise invalid(
                f"`cron` is {quoted(line)}. {fault}. Give minute, hour, day of month, month and day of week, "
                "like '0 9 * * 1-5', for a date that exists. A sixth field, in front, is seconds."
            ) from None
        self._keeps_real_time = any(field.startswith("*") for field in line.split()[-5:-3])

    def after(self, ms: int) -> int:
        """The first tick that is later."""
        start = self._local(ms)
        # For a time of day, cronsim's own rule leaves out six fields, and may go back in a repeated hour.
        for time in CronSim(self._line, start if self._keeps_real_time else start.replace(tzinfo=None)):
            if (tick := self._instant(time)) > ms:
                return tick
        return NEVER_MS

    def span(self, first_ms: int, now_ms: int) -> tuple[int, int]:
        """The number of ticks from the tick `first_ms` until now, and the last of them.

        It takes one step for each hour, and leaves out those that are over a year old.
        """
        in_hour = sorted(
            (60 * minute + second) * 1000
            for minute in self._fields.minutes
            for second in self._fields.seconds
        )
        count, last_ms, tick = 1, first_ms, self.after(max(first_ms, now_ms - _COUNTED_MS))
        while tick <= now_ms:
            if self._local(tick - 1).utcoffset() != self._local(tick + _HOUR_MS).utcoffset():
                count, last_ms = count + 1, tick
            else:
                time = self._local(tick)
                hour_ms = tick - (60 * time.minute + time.second) * 1000
                end = bisect_right(in_hour, now_ms - hour_ms)
                count, last_ms = (
                    count + end - bisect_left(in_hour, tick - hour_ms),
                    hour_ms + in_hour[end - 1],
                )
            tick = self.after(last_ms)
        return count, last_ms

    def _local(self, ms: int) -> datetime:
        return time_of(ms).astimezone(self._zone)

    def _instant(self, time: datetime) -> int:
        """A time of day that is repeated counts the first time. One that is skipped counts at the change."""
        if time.tzinfo is None:
            time = time.replace(tzinfo=self._zone, fold=0)
            while time.astimezone(UTC).astimezone(self._zone) != time:
                time = time.replace(second=0) + timedelta(minutes=1)
        return ms_of(time)
