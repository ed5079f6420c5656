"""What the worker needs from a model."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from wakeline.kernel.history.repairs import Refusal
from wakeline.kernel.rules import Cost
from wakeline.kernel.run.budgets import USUAL_CAP
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.failures import FailureKind
from wakeline.kernel.types.messages import JsonObject, Reply, Usage
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.common.context import ToolContext
from wakeline.workers.models.meter import Meter

# The pieces of each kind, joined, must be a prefix of the reply's text or thinking: viewers get
# whatever they have not seen from the logged reply, by offset.
Emit: TypeAlias = Callable[[Literal["text", "thinking"], str], None]


@dataclass(slots=True)
class CallOptions:
    """`output_schema` requests structured output. `left_out` are settings to omit after a refusal."""

    ctx: ToolContext
    output_schema: JsonObject | None = None
    left_out: frozenset[str] = frozenset()


@dataclass(eq=False)
class ModelFailure(Exception):
    """One failed attempt. The message is stored, so it must hold no secret.

    `is_fault`: the provider is up, and this one call went wrong, so it is no sign of an outage.
    `has_status`: the failure came with an HTTP error status.
    """

    kind: FailureKind
    message: str
    retry_after_ms: int | None = None
    refusal: Refusal = field(default_factory=Refusal)
    usage: Usage | None = None
    is_fault: bool = False
    has_status: bool = False

    def __str__(self) -> str:
        return self.message


@dataclass(eq=False)
class Connection:
    """A model as one worker has opened it.

    `complete` makes one attempt and raises `ModelFailure`; the kernel decides on retries. A reply that was
    cut off or filtered is returned, with its stop reason.

    With no `meter`, calls count against no account. With no `cost`, the price is not known. `reply_cap` is
    the output cap that is sent when a request has none.
    """

    complete: Callable[[ModelRequest, Emit, CallOptions], Awaitable[Reply]]
    host: str
    meter: Meter | None = None
    cost: Cost | None = None
    reply_cap: int | None = USUAL_CAP
    _blamed: frozenset[str] = frozenset()
    _refused: frozenset[str] = frozenset()

    async def call(self, request: ModelRequest, emit: Emit, options: CallOptions) -> Reply:
        """Call the model. Once a call succeeds without a setting that an error named, later calls omit it."""
        if self._refused:
            options = replace(options, left_out=options.left_out | self._refused)
        try:
            reply = await self.complete(request, emit, options)
        except ModelFailure as failure:
            if not (self.meter and self.meter.is_per_tenant):
                self._blamed |= set(failure.refusal.named)
            raise
        if options.left_out:
            self._refused |= options.left_out & self._blamed
        return reply


class Model(ABC):
    """The base class of model objects. It holds no connection, so any number of workers can share one.

    To write a model of your own, use `PydanticAIModel`. These rules hold for `OpenAIModel`,
    `OpenAIResponsesModel` and `AnthropicModel`:

    - A worker reads their variables when it starts, and an empty one counts as unset. A missing key stops the
      worker, unless the base URL is not the vendor's. The SDKs' credential profiles and workload identity are
      not supported.
    - `OPENAI_ORG_ID` and `OPENAI_PROJECT_ID` are sent as headers. So are `OPENAI_CUSTOM_HEADERS` and
      `ANTHROPIC_CUSTOM_HEADERS`, which hold one `Name: value` a line. `headers` overrides them all.
    - `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` choose an HTTP proxy. SOCKS is not supported.
      `SSL_CERT_FILE` and `SSL_CERT_DIR` name the certificates to trust.
    - A query in `base_url` is kept, and `user:password@` is sent as Basic authentication. These, keys and
      header values are replaced by `[hidden]` in failure messages.
    - In `extra_body`, None removes a default field. A `tools` list is added to the agent's tools, and
      `reasoning`, `text`, `include` and `output_config` are merged with Wakeline's. The agent's own settings
      win. The model, the messages and `stream` cannot be set.
    - A function for `api_key` or `headers` may be plain or async, and has 30 s. If it raises
      `ConnectionError` or `TimeoutError`, the call is retried. Any other exception, or no value, fails it as
      `provider_permanent`. Its key is sent without the environment's organisation and project, and no cookie
      is kept. Each tenant then has its own rate limits and record of outages.
    - Keep-alives do not restart the `timeout`. A whole call may take ten times the `timeout`, plus 0.1 s for
      each character received, but that extra time ends an hour after the start. Connecting may take 10 s.
    - For an agent's `output`, the provider's structured output is requested too. It is left out for a type
      that is not an object, for one that holds a `dict` or a `tuple` except at OpenAI, and where `extra_body`
      sets `text`, `response_format` or `output_config` to None.
    """

    name: str
    """As logged and published: `PROVIDER:NAME`."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Connection]:
        """Open what calls need, for the life of a worker. Raises `SetupError` if, say, the key is missing."""

    def _cost_and_cap(self) -> tuple[Cost | None, int | None]:
        """The `cost` and `reply_cap` of its connection. This needs no key, so a replay can check budgets."""
        return None, USUAL_CAP

    @property
    def _asks_for_credentials(self) -> bool:
        return False

    def _renamed(self, name: str) -> "Model":
        """A copy of these settings for another model of the same provider, without the price."""
        raise SetupError(f"the settings of {self.name} cannot be used for another model")

    def _check_tools(self, owner: str, count: int) -> None:
        """Warn at start-up if `count`, the most tools that a request may offer, is too many."""
        return
