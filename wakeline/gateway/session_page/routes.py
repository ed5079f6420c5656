"""The routes. All need the full token."""

from pathlib import Path

import msgspec
from litestar import get, post
from litestar.params import JSONBody
from litestar.response import Stream

from wakeline.client import stalls
from wakeline.client.attachments import block_for
from wakeline.client.reviewed_rewinds import Review, ReviewedRewind
from wakeline.client.session_handle import SessionHandle
from wakeline.gateway.bodies import Body, PromptText
from wakeline.gateway.errors import Error, Problem, Rejected
from wakeline.gateway.memory import current_claim
from wakeline.gateway.routes.streams import MEDIA_TYPE, LastEventId, Relay, frame_of
from wakeline.gateway.routing import Id, TheCaller, TheGateway, needs
from wakeline.gateway.session_page.feed import Feed
from wakeline.kernel.admission.checks import invalid
from wakeline.kernel.types.messages import JsonObject, Media, text_of
from wakeline.projections.delayed import DelayedPrompt
from wakeline.projections.sessions import Session

_SESSION = "/inspector/data/sessions/{session:str}"
_QUEUED_SHOWN, _TEXT_CHARACTERS = 20, 1000


class Queued(msgspec.Struct):
    run: str
    agent: str
    text: str
    attachments: int
    is_cancelled: bool


class Unlogged(msgspec.Struct):
    """What the log does not tell. `stall` says why no worker goes on with the session.

    `undecided` are the calls that wait for a person. It is read after `row`, so it is no older.
    """

    row: Session
    queued: list[Queued]
    delayed: list[DelayedPrompt]
    stall: str | None
    undecided: list[str]


class RewindBody(Body):
    """It retries `run`, or goes back to seq `at`, or with `text` edits the message there.

    Without the `end` of a review, it only makes one.
    """

    at: int | None = None
    run: str | None = None
    text: PromptText | None = None
    agent: str = ""
    end: int | None = None


class AttachmentBody(Body):
    name: str
    data: bytes


@get(_SESSION, **needs())
async def inspect_session(gateway: TheGateway, session: Id) -> Unlogged:
    handle = await gateway.connection.session(session)
    row = await handle.row()
    queued = [
        Queued(
            each.run,
            each.agent,
            text_of(each.blocks)[:_TEXT_CHARACTERS],
            sum(isinstance(block, Media) for block in each.blocks),
            bool(each.cancelled),
        )
        for each in (await handle.queued(_QUEUED_SHOWN) if row.queued else ())
    ]
    undecided = [each.call for each in await handle.approvals()] if row.status != "damaged" else []
    return Unlogged(row, queued, await gateway.client.delayed(session), await _stall(handle), undecided)


async def _stall(session: SessionHandle) -> str | None:
    return (
        await stalls.lack_of_worker(session, "The work is stored")
        or await stalls.lack_of_version(session)
        or await session.archive_wait()
    )


@get(f"{_SESSION}/present", **needs())
async def inspect_present(gateway: TheGateway, session: Id) -> JsonObject:
    """Redis's time, by which open steps grow, and the choices among variants that wait for a worker."""
    pending = await (await gateway.connection.session(session, must_exist=False)).pending_choices()
    return {"now_ms": await gateway.connection.now_ms(), "pending": pending}


@get(f"{_SESSION}/feed", media_type=MEDIA_TYPE, **needs())
async def inspect_feed(
    gateway: TheGateway, caller: TheCaller, session: Id, last: LastEventId = None
) -> Stream:
    feed = Feed(await gateway.connection.session(session), last or "")
    current_claim.get().kept = 0
    return Relay(gateway, caller, feed.frames(), _error_frame).response()


def _error_frame(problem: Problem) -> bytes:
    return frame_of(Error(problem))


@post(f"{_SESSION}/rewind", status_code=200, **needs())
async def inspect_rewind(gateway: TheGateway, session: Id, data: JSONBody[RewindBody]) -> Review:
    if data.at is None and data.text is not None:
        raise invalid("`text` replaces a message. Give that message's seq as `at`.")
    if data.at is not None and data.run is not None:
        raise invalid("`run` and `at` both say where to go back to. Give only one of them.")
    rewind = ReviewedRewind(gateway.connection, data.end)
    if data.at is None:
        await rewind.retry(session, data.run)
    elif data.text is None:
        await rewind.rewind(session, at=data.at)
    else:
        await rewind.edit(session, data.at, data.agent, data.text)
    return rewind.review


@post("/inspector/data/attachments", status_code=200, **needs())
async def inspect_attachment(gateway: TheGateway, data: JSONBody[AttachmentBody]) -> Media:
    """The block for a file, typed as `--attach` would. A browser knows the types of few."""
    if not data.data:
        raise invalid("The file is empty. Attach one with content.")
    if len(data.data) > (most := gateway.limits.max_prompt_bytes):
        raise Rejected(413, "limit", f"The file is over {most:,} bytes (max_prompt_bytes).")
    return block_for(Path(data.name), data.data)


ROUTES = (inspect_session, inspect_feed, inspect_present, inspect_rewind, inspect_attachment)
