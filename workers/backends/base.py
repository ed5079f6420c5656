"""What the worker needs from a remote backend."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import ClassVar, NamedTuple, Protocol, TypeAlias

from wakeline.kernel.types.messages import Reply
from wakeline.kernel.types.profiles import BackendProfile
from wakeline.kernel.types.request import ModelRequest
from wakeline.workers.models.base import Emit

Remember: TypeAlias = Callable[[str, str], None]
"""Logs the remote's task id and context id."""


class RemoteTurn(NamedTuple):
    """One message for the remote: what `request` holds after its last reply.

    `message_id` is the same each time this message is tried, on any worker. `is_repeat` says that an earlier
    attempt may have reached the remote. `task` and `context` are the ids last logged for this session; `task`
    is empty once it has ended. `own_context` is a stable id to propose while the remote has named none.
    """

    request: ModelRequest
    message_id: str
    is_repeat: bool
    task: str
    context: str
    own_context: str


class Remote(Protocol):
    async def call(self, turn: RemoteTurn, emit: Emit, remember: Remember) -> Reply:
        """Make one attempt. Like a model, it raises `ModelFailure`.

        A reply with a call of `ask_user` parks the run. The answer is that call's result in the next turn.
        """

    async def cancel(self, turn: RemoteTurn) -> None:
        """Stop the turn's task, if the remote has one. Raises `ModelFailure`."""


class Backend(ABC):
    """A remote's settings. It holds no connection, so any number of workers and loops can share it."""

    _kind: ClassVar[str]
    _profile: ClassVar[BackendProfile]
    name: str
    """As logged and published, such as `a2a:agents.example.com`. It holds no secret."""

    @abstractmethod
    def _connect(self) -> AbstractAsyncContextManager[Remote]:
        """Connect for the worker's lifetime. A remote that is down fails its calls, but not the worker."""
