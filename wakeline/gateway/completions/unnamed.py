"""The sessions of requests that name none.

Each such request gets its own, since two users may well say the same. The id starts with the request's mark,
so a resend finds it. An answer that parks holds the id, so the conversation's next request finds it too.
"""

import re
import secrets
import time

from wakeline.gateway.completions.request import Request
from wakeline.gateway.state import GatewayState
from wakeline.kernel.log import events
from wakeline.kernel.types.errors import NotFound, WakelineError
from wakeline.workers.common.logs import log

RESEND_SECONDS = 3600
"""The SDKs wait ten minutes for each of three tries."""
_PREFIX = "openai-"
_MARK_DIGITS, _TIME_DIGITS, _RANDOM_DIGITS = 12, 11, 8
_DIGITS = _MARK_DIGITS + _TIME_DIGITS + _RANDOM_DIGITS
_LAST_MS = 16**_TIME_DIGITS - 1
_IN_A_NOTICE = re.compile(rf"\(Session {_PREFIX}([0-9a-f]{{{_DIGITS}}})\)\s*\Z")
_IN_A_CALL = re.compile(rf"(.+)-([0-9a-f]{{{_DIGITS}}})")


async def session_for(gateway: GatewayState, request: Request) -> str:
    if request.key:
        return _PREFIX + request.mark[:_DIGITS]
    stem, now_ms = _PREFIX + request.mark[:_MARK_DIGITS], int(time.time() * 1000)
    # Time counts down in an id, so the newest is listed first.
    for newest in await gateway.client.sessions(prefix=stem, limit=1) if request.is_retry else ():
        counted = re.fullmatch(rf"{stem}([0-9a-f]{{{_TIME_DIGITS}}}).*", newest.session)
        if counted and now_ms - (_LAST_MS - int(counted[1], 16)) < RESEND_SECONDS * 1000:
            return newest.session
    return f"{stem}{_LAST_MS - now_ms:0{_TIME_DIGITS}x}{secrets.token_hex(_RANDOM_DIGITS // 2)}"


def footer(session: str) -> str:
    return f"(Session {session})"


def call_id(call: str, session: str) -> str:
    return f"{call}-{session.removeprefix(_PREFIX)}"


def call_in(id: str) -> str:
    return found[1] if (found := _IN_A_CALL.fullmatch(id)) else id


def parked_session(request: Request) -> str | None:
    """The session that the conversation's last answer came from, if its run was parked then."""
    for id in request.results:
        if found := _IN_A_CALL.fullmatch(id):
            return _PREFIX + found[2]
    found = _IN_A_NOTICE.search(request.last_reply or "")
    return _PREFIX + found[1] if found else None


def has_effect(event: events.Event) -> bool:
    """Whether it shows that running the prompt again might do something twice."""
    match event:
        case events.ToolStarted():
            return event.effect != "read"
        case events.ApprovalRequested():
            return event.kind == "approval"
        case events.RunStarted() | events.RunResolved():
            return bool(event.plan and event.plan.backend != "local")
    return isinstance(event, events.ChildStarted)


async def delete_if_spent(gateway: GatewayState, session: str) -> None:
    """Chat apps send the whole conversation each time, so keeping every copy would take its square."""
    try:
        logged = await gateway.client.events(session)
        runs = sum(type(each) is events.RunStarted for each in logged)
        if runs == 1 and not any(has_effect(each) or type(each) is events.WaitStarted for each in logged):
            await gateway.client.delete(session)
    except NotFound:
        pass
    except WakelineError as error:
        log.warning("The session %s of a chat completion was not deleted. %s", session, error)
