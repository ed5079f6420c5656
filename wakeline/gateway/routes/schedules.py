"""The routes for schedules. All need the full token."""

from litestar import HttpMethod, get, post, put, route
from litestar.params import JSONBody
from msgspec.structs import asdict

from wakeline.admin import schedules as admin
from wakeline.client.schedules import ScheduleInfo
from wakeline.gateway.bodies import PromptText, RunBody, RunId
from wakeline.gateway.errors import bad_request
from wakeline.gateway.routing import Id, TheClient, TheGateway, needs
from wakeline.kernel.log.commands import OnBusy
from wakeline.kernel.log.schedules import Overlap
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.messages import JsonObject
from wakeline.workers.schedules.schedule import Schedule

_ONE = "/v1/schedules/{name:str}"


class ScheduleBody(RunBody, kw_only=True):
    cron: str
    agent: str
    text: PromptText
    timezone: str = Schedule.timezone
    overlap: Overlap = Schedule.overlap
    catch_up: float | None = None
    session: str | None = None
    on_busy: OnBusy = Schedule.on_busy
    deadline: float | None = None
    overrides: JsonObject | None = None
    version: str | None = None
    resolver: str | None = None
    client_tools: list[JsonObject] = []
    reply_to: str | None = None


@get("/v1/schedules", **needs())
async def schedules(client: TheClient) -> list[ScheduleInfo]:
    """All schedules, with their next times, last runs and counts."""
    return await client.schedules()


@put(_ONE, status_code=200, **needs())
async def schedule(client: TheClient, name: Id, data: JSONBody[ScheduleBody]) -> ScheduleInfo:
    """Add a schedule, or replace the one of this name. `catch_up` and `deadline` are seconds."""
    try:
        made = Schedule(name, **{field: value for field, value in asdict(data).items() if value is not None})
    except SetupError as error:
        raise bad_request(str(error)) from None
    return await client.schedule(made)


@route(_ONE, http_method=HttpMethod.DELETE, status_code=204, **needs())
async def unschedule(client: TheClient, name: Id) -> None:
    """Remove a schedule. The runs that it has started go on."""
    await client.unschedule(name)


@post(f"{_ONE}/pause", status_code=200, **needs())
async def pause_schedule(gateway: TheGateway, name: Id) -> ScheduleInfo:
    """Stop the ticks until the schedule is resumed. They count as neither fired nor missed."""
    return await admin.set_paused(gateway.connection, name, True)


@post(f"{_ONE}/resume", status_code=200, **needs())
async def resume_schedule(gateway: TheGateway, name: Id) -> ScheduleInfo:
    """Go on with the next tick from now."""
    return await admin.set_paused(gateway.connection, name, False)


@post(f"{_ONE}/fire", status_code=202, **needs())
async def fire_schedule(gateway: TheGateway, name: Id) -> RunId:
    """Send the schedule's prompt now, even during a pause or an open run. It counts as the last tick."""
    run = await admin.fire(gateway.connection, name)
    return RunId(run.session, run.id)


ROUTES = (schedules, schedule, unschedule, pause_schedule, resume_schedule, fire_schedule)
