"""Wakeline: an event-sourced agent kernel over Redis Streams. These names are its public surface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeline.client import Client as Client
    from wakeline.embedded import local as local
    from wakeline.kernel.amounts import Budget as Budget
    from wakeline.kernel.definition import ToolSpec as ToolSpec
    from wakeline.kernel.errors import NotFound as NotFound
    from wakeline.kernel.errors import Refused as Refused
    from wakeline.kernel.errors import ResultTimeout as ResultTimeout
    from wakeline.kernel.errors import SetupError as SetupError
    from wakeline.kernel.errors import StorageError as StorageError
    from wakeline.kernel.errors import ToolError as ToolError
    from wakeline.kernel.errors import Unavailable as Unavailable
    from wakeline.kernel.errors import WakelineError as WakelineError
    from wakeline.kernel.events import Event as Event
    from wakeline.kernel.events import Wait as Wait
    from wakeline.kernel.failures import Failure as Failure
    from wakeline.kernel.failures import Mismatch as Mismatch
    from wakeline.kernel.limits import Limits as Limits
    from wakeline.kernel.messages import Artifact as Artifact
    from wakeline.kernel.messages import Image as Image
    from wakeline.kernel.messages import Message as Message
    from wakeline.kernel.messages import Native as Native
    from wakeline.kernel.messages import Reply as Reply
    from wakeline.kernel.messages import Text as Text
    from wakeline.kernel.messages import Thinking as Thinking
    from wakeline.kernel.messages import ToolResult as ToolResult
    from wakeline.kernel.messages import ToolUse as ToolUse
    from wakeline.kernel.messages import Usage as Usage
    from wakeline.kernel.plans import Overrides as Overrides
    from wakeline.kernel.profiles import BackendProfile as BackendProfile
    from wakeline.kernel.rate_limits import RateLimits as RateLimits
    from wakeline.kernel.request import ModelRequest as ModelRequest
    from wakeline.projections.approvals import Approval as Approval
    from wakeline.projections.branches import Branch as Branch
    from wakeline.projections.own_views import Projection as Projection
    from wakeline.projections.results import Result as Result
    from wakeline.projections.sessions import Session as Session
    from wakeline.run import Run as Run
    from wakeline.run_stream import Delta as Delta
    from wakeline.run_stream import Reset as Reset
    from wakeline.run_stream import StreamEvent as StreamEvent
    from wakeline.sync_client import SyncClient as SyncClient
    from wakeline.sync_client import SyncRun as SyncRun
    from wakeline.workers.agents.agent import Agent as Agent
    from wakeline.workers.agents.compaction import Compaction as Compaction
    from wakeline.workers.agents.hooks import Asked as Asked
    from wakeline.workers.agents.hooks import Blocked as Blocked
    from wakeline.workers.agents.hooks import Hook as Hook
    from wakeline.workers.agents.hooks import Supplied as Supplied
    from wakeline.workers.agents.resolvers import Plan as Plan
    from wakeline.workers.agents.resolvers import PlanRequest as PlanRequest
    from wakeline.workers.agents.resolvers import Resolver as Resolver
    from wakeline.workers.agents.skills import Skill as Skill
    from wakeline.workers.agents.speculation import Speculation as Speculation
    from wakeline.workers.agents.states import State as State
    from wakeline.workers.agents.states import Transition as Transition
    from wakeline.workers.agents.teams import Delegate as Delegate
    from wakeline.workers.agents.teams import ask_user as ask_user
    from wakeline.workers.backends.a2a import A2ABackend as A2ABackend
    from wakeline.workers.backends.text import TextBackend as TextBackend
    from wakeline.workers.context import ToolContext as ToolContext
    from wakeline.workers.models.anthropic import AnthropicModel as AnthropicModel
    from wakeline.workers.models.base import Model as Model
    from wakeline.workers.models.fallback import Fallback as Fallback
    from wakeline.workers.models.openai import OpenAIModel as OpenAIModel
    from wakeline.workers.models.prices import Price as Price
    from wakeline.workers.models.pydantic_ai import PydanticAIModel as PydanticAIModel
    from wakeline.workers.models.responses import OpenAIResponsesModel as OpenAIResponsesModel
    from wakeline.workers.tools.declare import Tool as Tool
    from wakeline.workers.tools.declare import tool as tool
    from wakeline.workers.tools.mcp import MCP as MCP
    from wakeline.workers.worker import Worker as Worker

# Names are imported on first use, so a process that only sends prompts does not load a worker.
_NAMES = {
    "client": ["Client"],
    "embedded": ["local"],
    "kernel.amounts": ["Budget"],
    "kernel.definition": ["ToolSpec"],
    "kernel.errors": [
        "NotFound",
        "Refused",
        "ResultTimeout",
        "SetupError",
        "StorageError",
        "ToolError",
        "Unavailable",
        "WakelineError",
    ],
    "kernel.events": ["Event", "Wait"],
    "kernel.failures": ["Failure", "Mismatch"],
    "kernel.limits": ["Limits"],
    "kernel.messages": [
        "Artifact",
        "Image",
        "Message",
        "Native",
        "Reply",
        "Text",
        "Thinking",
        "ToolResult",
        "ToolUse",
        "Usage",
    ],
    "kernel.plans": ["Overrides"],
    "kernel.profiles": ["BackendProfile"],
    "kernel.rate_limits": ["RateLimits"],
    "kernel.request": ["ModelRequest"],
    "projections.approvals": ["Approval"],
    "projections.branches": ["Branch"],
    "projections.own_views": ["Projection"],
    "projections.results": ["Result"],
    "projections.sessions": ["Session"],
    "run": ["Run"],
    "run_stream": ["Delta", "Reset", "StreamEvent"],
    "sync_client": ["SyncClient", "SyncRun"],
    "workers.agents.agent": ["Agent"],
    "workers.agents.compaction": ["Compaction"],
    "workers.agents.hooks": ["Asked", "Blocked", "Hook", "Supplied"],
    "workers.agents.resolvers": ["Plan", "PlanRequest", "Resolver"],
    "workers.agents.skills": ["Skill"],
    "workers.agents.speculation": ["Speculation"],
    "workers.agents.states": ["State", "Transition"],
    "workers.agents.teams": ["Delegate", "ask_user"],
    "workers.backends.a2a": ["A2ABackend"],
    "workers.backends.text": ["TextBackend"],
    "workers.models.anthropic": ["AnthropicModel"],
    "workers.models.base": ["Model"],
    "workers.models.fallback": ["Fallback"],
    "workers.models.openai": ["OpenAIModel"],
    "workers.models.prices": ["Price"],
    "workers.models.pydantic_ai": ["PydanticAIModel"],
    "workers.models.responses": ["OpenAIResponsesModel"],
    "workers.context": ["ToolContext"],
    "workers.tools.declare": ["Tool", "tool"],
    "workers.tools.mcp": ["MCP"],
    "workers.worker": ["Worker"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'wakeline' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"wakeline.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
