"""The public `Schedule` class."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, get_args

import msgspec

from wakeline.kernel.admission import checks
from wakeline.kernel.admission.checks import invalid, quoted
from wakeline.kernel.admission.run_options import options_of
from wakeline.kernel.log.commands import OnBusy
from wakeline.kernel.log.schedules import Overlap, ScheduleSpec
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.errors import Refused, SetupError
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject
from wakeline.kernel.types.times import duration_ms
from wakeline.workers.agents.validation import first_duplicate
from wakeline.workers.common import settings
from wakeline.workers.schedules.cron import Cron
from wakeline.workers.tools.client_tools import check_schemas

if TYPE_CHECKING:
    from wakeline.workers.agents.agent import Agent

_MAX_BYTES = 256 << 10


@dataclass(frozen=True, eq=False)
class Schedule:
    """Sends a prompt at each tick of a cron line, once, however many workers there are.

    Put it at the app's top level, or pass it to `Worker(schedules=...)` or `Client.schedule`.

    Time is Redis's. If its clock steps back, no tick fires again. If the clock was far ahead by mistake,
    pause and resume the schedule. A record that a worker cannot read is logged and tried every 30 s, and the
    metric counts each try as refused.

    An app's schedule belongs to its agent or, if the app does not serve that, to the app's first agent by
    name. Only that agent's workers fire it, and the newest of them decides what it says.

    - A schedule that the newest worker lacks is removed, with its counts and its pause. An old worker that
      restarts counts as the newest, so check a new schedule's pause after a rollout.
    - After a rollback, the older workers restore their schedules in about 6 s, or 20 s after a crash.
    - If two apps declare one name, only the newer deploy's fires, and the workers of both log an error. If a
      client has added that name, the app's worker does not start.
    - A schedule whose agent has no worker stops, and stays listed until you remove it.

    Args:
        name: Its identity in the namespace. Its place, counts and pause last as long as its name.
        cron: Minute, hour, day of month, month and day of week, as in Debian's cron but without names like
            `@daily`. A sixth field, in front, is seconds.
        agent: An agent or a workflow, or its name.
        text: The prompt, of up to 256 kB.
        timezone: An IANA name, like `Europe/Oslo`. When the clocks change, a line that names its minute and
            hour fires once: at the change if its hour is skipped, or the first time if it is repeated. A line
            whose minute or hour starts with `*` keeps real time.
        overlap: While the last tick's run is queued, running or parked, `skip` a tick or `queue` its prompt.
        catch_up: After downtime, the latest missed tick fires if it is no older than this: a `timedelta`, or
            seconds. Even with 0, a tick fires up to 10 s late, or 1 s on a worker that started after it.
        session: The conversation of all ticks. Without one, each tick has its own.
        deadline: A `timedelta` or seconds, counted from the tick. Keep it above `catch_up`, or a late tick's
            run fails at once.
        context, on_busy, tenant, priority, budget, reply_to: As in `Client.send`.
        overrides, version, resolver, client_tools: As in `Client.send`.

    Raises:
        SetupError: A value is wrong, or the line matches no date, such as 30 February.
    """

    name: str
    _: KW_ONLY
    cron: str
    agent: "str | Agent"
    text: str | Content | Sequence[str | Content | JsonObject]
    timezone: str = "UTC"
    overlap: Overlap = "skip"
    catch_up: timedelta | float = timedelta(hours=1)
    session: str | None = None
    context: JsonObject | None = None
    on_busy: OnBusy = "queue"
    deadline: timedelta | float | None = None
    tenant: str | None = None
    priority: int | None = None
    budget: Budget | JsonObject | None = None
    overrides: JsonObject | None = None
    version: str | None = None
    resolver: str | None = None
    client_tools: Sequence[JsonObject] = ()
    reply_to: str | None = None

    def __post_init__(self) -> None:
        checked_schedules([self], settings.limits_from(None))


def checked_schedules(schedules: Iterable[Schedule], limits: Limits) -> list[ScheduleSpec]:
    listed = list(dict.fromkeys(schedules)) if isinstance(schedules, Iterable) else [schedules]
    if not all(isinstance(each, Schedule) for each in listed):
        raise SetupError("`schedules` takes a list of Schedule objects.")
    specs = []
    for each in listed:
        try:
            specs.append(spec_of(each, limits))
        except Refused as refusal:
            raise SetupError(f"Schedule {quoted(each.name)}: {refusal}") from None
    if name := first_duplicate(each.name for each in specs):
        raise SetupError(f"Two schedules are named {name!r}. Rename one.")
    return specs


def spec_of(given: Schedule, limits: Limits) -> ScheduleSpec:
    """The schedule as it will be stored. Raises Refused."""
    Cron(given.cron, given.timezone)
    if given.overlap not in get_args(Overlap):
        raise invalid(f'`overlap` is {quoted(given.overlap)}. Use "skip" or "queue".')
    options = options_of(
        limits, given.version, given.resolver, given.overrides, given.client_tools, (), given.budget
    )
    check_schemas(options.client_tools)
    prompt = checks.admit(
        "",
        given.agent if isinstance(given.agent, str) else getattr(given.agent, "name", ""),
        checks.blocks_of(given.text, limits),
        limits,
        context=given.context,
        on_busy=given.on_busy,
        wishes=options,
        tenant=given.tenant,
        priority=given.priority,
    )
    if (size := len(msgspec.json.encode(prompt))) > _MAX_BYTES:
        raise Refused("limit", f"The prompt is {size:,} bytes as JSON; a schedule's limit is {_MAX_BYTES:,}.")
    return ScheduleSpec(
        name=checks.check_name("name", given.name),
        cron=" ".join(given.cron.split()),
        timezone=given.timezone,
        prompt=prompt,
        overlap=given.overlap,
        catch_up_ms=_duration_ms("catch_up", given.catch_up, 0),
        session=None if given.session is None else checks.check_session(given.session, limits),
        deadline_ms=None if given.deadline is None else _duration_ms("deadline", given.deadline, 0.001),
        reply_to=None if given.reply_to is None else checks.check_name("reply_to", given.reply_to),
    )


def _duration_ms(field: str, span: timedelta | float, least: float) -> int:
    if (ms := duration_ms(span)) is None or ms < least * 1000:
        raise invalid(f"`{field}` is {span!r:.60}. Give a timedelta or seconds, from {least} to 10 years.")
    return ms
