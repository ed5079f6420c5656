"""The context that is passed to tools, hooks and instruction functions."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

from wakeline.kernel.types.messages import JsonObject


@dataclass(slots=True, kw_only=True)
class ToolContext:
    """`context` is the sender's JSON, and `ctx["name"]` reads one of its values. `deps` is the worker's.

    `call` is empty outside a tool call. `cancelled` turns true when the result is no longer awaited.
    `purpose` is the current branch's purpose, such as `draft` or `skill`, and is empty outside a branch.
    `state_name` is None for an agent with no states, and `tenant` for a prompt with none.
    """

    session: str
    run: str
    call: str = ""
    purpose: str = ""
    agent: str = ""
    tenant: str | None = None
    state_name: str | None = None
    context: JsonObject = field(default_factory=dict)
    deps: Any = field(default=None, repr=False)
    cancelled: bool = False

    @property
    def idempotency_key(self) -> str:
        """The same each time this call runs, on any worker, and different for every other call."""
        return hashlib.sha256(f"{self.call or self.run}:{self.session}".encode()).hexdigest()[:32]

    def __getitem__(self, name: str) -> Any:
        return self.context[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.context.get(name, default)
