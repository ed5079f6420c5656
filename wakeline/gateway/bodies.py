"""The bodies of requests, and of the responses that are not the client's own types."""

from datetime import datetime
from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

from wakeline.gateway.auth.grants import DEFAULT_STORED_BYTES, Right
from wakeline.kernel.log.commands import OnBusy
from wakeline.kernel.types.messages import JsonObject

MAX_SEQ = 2**53
MAX_TOKEN_SECONDS = 24 * 3600

PromptText: TypeAlias = Annotated[
    str | list[str | JsonObject],
    Meta(description="A string, or a list of strings and of text, image and file blocks."),
]


class Body(Struct, kw_only=True, forbid_unknown_fields=True):
    pass


class RunBody(Body, kw_only=True):
    context: JsonObject | None = None
    deadline: str | float | None = None
    tenant: str | None = None
    priority: int | None = None
    budget: JsonObject | None = None
    reply_to: str | None = None


class ResumeBody(RunBody, kw_only=True):
    at: Annotated[str | float, Meta(description="An RFC 3339 time, or seconds from now.")] | None = None
    agent: str | None = None
    overrides: JsonObject | None = None
    version: str | None = None
    resolver: str | None = None
    decisions: dict[str, str | JsonObject] | None = None
    client_tools: list[JsonObject] = []


class PromptBody(ResumeBody, kw_only=True):
    agent: str
    text: PromptText
    on_busy: OnBusy = "queue"


class VariantsBody(RunBody, kw_only=True):
    agent: str
    text: PromptText
    variants: list[JsonObject]


class CreateBody(Body, kw_only=True):
    history: list[JsonObject] = []
    open_calls: Literal["error", "run"] = "error"


class RewindBody(Body, kw_only=True):
    at: Annotated[int, Meta(ge=0, le=MAX_SEQ)]


class RetryBody(Body, kw_only=True):
    run: str | None = None
    reply_to: str | None = None


class ForkBody(Body, kw_only=True):
    at: Annotated[int, Meta(ge=1, le=MAX_SEQ)] | None = None
    to: str | None = None


class DecisionBody(Body, kw_only=True):
    by: str | None = None


class ApproveBody(DecisionBody, kw_only=True):
    arguments: JsonObject | None = None


class DenyBody(DecisionBody, kw_only=True):
    reason: str | None = None


class AnswerBody(DecisionBody, kw_only=True):
    result: Any


class SignalBody(Body, kw_only=True):
    name: str
    data: Any = None
    key: str | None = None


class TokenBody(Body, kw_only=True):
    session: str | None = None
    prefix: str | None = None
    rights: Annotated[list[Right], Meta(min_length=1)]
    agent: str | None = None
    context: JsonObject | None = None
    tenant: str | None = None
    priority: int | None = None
    user: str | None = None
    budget: JsonObject | None = None
    max_stored_bytes: Annotated[int, Meta(ge=0, le=MAX_SEQ)] = DEFAULT_STORED_BYTES
    seconds: Annotated[int, Meta(ge=1, le=MAX_TOKEN_SECONDS)] = 900


class Token(Struct):
    token: str
    expires: datetime


class SessionId(Struct):
    session: str


class RunId(SessionId):
    run: str | None


class Decided(Struct):
    """`first` is false if the call had been decided before, and nothing has changed."""

    first: bool


class Signalled(Struct):
    """`first` is false if the session has had the signal's key before, and nothing has changed."""

    first: bool


class Chosen(SessionId):
    """`done` is false if no worker has acted on the choice yet. It is stored."""

    branch: str
    done: bool


class Health(Struct):
    status: str
