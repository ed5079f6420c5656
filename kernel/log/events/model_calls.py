"""Events about model calls, remote agents and changes to the history."""

from datetime import datetime
from typing import Any, Literal

from wakeline.kernel.history.edits import Changes
from wakeline.kernel.history.repairs import Repair
from wakeline.kernel.log.events.base import Conversational, Event, Public
from wakeline.kernel.types.messages import Block, StopReason, Usage


class ReasoningStarted(Event, kw_only=True, tag="reasoning_started"):
    """A model call is about to start.

    Under a budget, it holds `reserved` until it ends. `capped`: the budget limits its reply's length.
    `slot` is the model's place in the agent, such as `router`, and is empty for the agent's own `model`.
    """

    model: Public[str]
    version: Public[str]
    attempt: Public[int]
    message_count: Public[int]
    temperature: Public[float | None] = None
    max_output_tokens: Public[int | None] = None
    changes: Changes | None = None
    reserved: Public[Usage | None] = None
    capped: Public[bool] = False
    reasoning_effort: Public[str | None] = None
    slot: Public[str] = ""


class AssistantMessage(Event, kw_only=True, tag="assistant_message"):
    """A model's reply, after the hooks. `model` is the one that answered; `output` its typed answer.

    `withheld`: a content filter stopped it, and later requests go without it. A workflow's return value is
    such a message too, with no model call before it.
    """

    blocks: Conversational[tuple[Block, ...]]
    stop_reason: Public[StopReason]
    provider: Public[str] = ""
    model: Public[str] = ""
    response_id: Public[str] = ""
    usage: Public[Usage | None] = None
    duration_ms: Public[int] = 0
    output: Conversational[Any] = None
    withheld: Public[bool] = False


class ReasoningFailed(Event, kw_only=True, tag="reasoning_failed"):
    """A model call gave no reply, and its streamed tokens are void. It is tried again at `retry_at`, if set.

    The `kind` `worker_lost` means that its worker died. `too_long`: it was refused for its length. In an
    outage, the run goes on trying until `retry_until`. `fallback` names the model that is asked next.
    """

    kind: Public[str]
    message: str
    duration_ms: Public[int] = 0
    usage: Public[Usage | None] = None
    retry_at: Public[datetime | None] = None
    too_long: Public[bool] = False
    retry_until: Public[datetime | None] = None
    fallback: Public[str | None] = None


class ReasoningDeferred(Event, kw_only=True, tag="reasoning_deferred"):
    """The announced call is not made yet: it waits in the queue of `account`, behind at most `ahead` others.

    `reason` is `requests_per_minute`, `tokens_per_minute`, `concurrent_calls`, or `provider` after a 429. The
    call is announced again when it may start.
    """

    account: Public[str]
    reason: Public[str]
    ahead: Public[int] = 0


class RepairTried(Event, kw_only=True, tag="repair_tried"):
    """The provider refused the request, which is sent again with `repair`. The repair is not kept yet.

    `suspect` is what this try adds to the repair. `base` is the part that is kept from earlier tries.
    """

    suspect: Public[str]
    repair: Public[Repair]
    base: Public[Repair] = Repair()


class RepairKept(Event, kw_only=True, tag="repair_kept"):
    """The provider accepted the repaired request, and `repair` holds for all later ones.

    Its images are in an `image_withheld` instead, and its summary in a `context_compacted`.
    """

    repair: Public[Repair]


class ImageWithheld(Event, kw_only=True, tag="image_withheld"):
    """The provider refused an image. In requests, a note replaces `images`, counted through the history.

    `first` is the message of the first one. With no `images`, all from that message on are meant.
    Files count as images.
    """

    first: Public[int]
    images: Public[tuple[int, ...]] = ()


class ContextCompacted(Event, kw_only=True, tag="context_compacted"):
    """In requests from here on, `summary` stands for the oldest `message_count` messages of the last one.

    The message at `kept_prompt`, which began the turn, stays all the same.
    """

    cause: Public[Literal["threshold", "provider"]]
    summary: str
    message_count: Public[int]
    kept_prompt: Public[int | None] = None


class RemoteTask(Event, kw_only=True, tag="remote_task"):
    """The ids that a remote agent has given to the work in progress."""

    task_id: Public[str]
    context_id: Public[str]


class RemoteCancelled(Event, kw_only=True, tag="remote_cancelled"):
    """A remote task that outlived its run was told to stop. `error` is set if that failed."""

    _may_be_outside_run = True

    error: str | None = None
