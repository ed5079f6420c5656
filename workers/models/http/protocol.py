"""The interface that each provider's wire protocol implements. None of it does I/O."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar

from wakeline.kernel.types.messages import JsonObject, Reply, Usage
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.base import CallOptions, Emit, ModelFailure
from wakeline.workers.models.prices import Billing
from wakeline.workers.models.wire.assembly import ReplySize
from wakeline.workers.models.wire.lenient_json import as_object


class StreamParser(ABC):
    """Builds one reply from server-sent events. Whatever it is fed, it raises only `ModelFailure`."""

    def __init__(self, provider: str, emit: Emit) -> None:
        self._provider, self._emit = provider, emit
        self.size = ReplySize()
        self.ended = False
        """Whether the stream's end marker has come."""
        self.usage: Usage | None = None
        self.billing = Billing()

    @abstractmethod
    def feed(self, event: str, data: str) -> None: ...

    @abstractmethod
    def reply(self) -> Reply:
        """The reply, once the stream is over."""


class WireProtocol(ABC):
    """One model on one endpoint, for the life of a connection. `Meter` explains the two flags."""

    path: ClassVar[str]
    counts_cap = False
    cached_is_free = False

    @abstractmethod
    def body(self, request: ModelRequest, options: CallOptions) -> JsonObject: ...

    @abstractmethod
    def parser(self, emit: Emit) -> StreamParser: ...

    @abstractmethod
    def optional_settings(self, body: JsonObject) -> dict[str, str]:
        """The optional settings in this body, each with a regex for the errors that blame it."""

    @abstractmethod
    def reply_cap(self) -> int | None:
        """The output cap that is sent when a request sets none."""

    @abstractmethod
    def expected_billing(self) -> Billing:
        """How a call is likely to be billed, by the model's settings."""

    def headers(self, given: Mapping[str, str], body: JsonObject) -> Mapping[str, str]:
        return given

    def adjust_failure(self, failure: ModelFailure) -> ModelFailure:
        """Adjust a failure. A protocol may adapt its next request, and make the failure retryable."""
        return failure


def layered_body(defaults: JsonObject, extra_body: JsonObject, asked: JsonObject) -> JsonObject:
    """`extra_body` overrides defaults, or removes them with None; what the agent asks for overrides both."""
    body = defaults | extra_body | {field: value for field, value in asked.items() if value is not None}
    body["tools"] = [*extra_body.get("tools", ()), *asked["tools"]] or None
    if body["tools"] is None:
        # Providers refuse these in a request without tools.
        body |= {"tool_choice": None, "parallel_tool_calls": None}
    return _without_none(body)


def layered_field(
    name: str, defaults: JsonObject, extra_body: JsonObject, asked: JsonObject
) -> JsonObject | None:
    """Like `layered_body`, for one field whose value is an object."""
    if name in extra_body and extra_body[name] is None:
        defaults = {}
    return _without_none(defaults | as_object(extra_body.get(name)) | _without_none(asked)) or None


def _without_none(fields: JsonObject) -> JsonObject:
    return {field: value for field, value in fields.items() if value is not None}
