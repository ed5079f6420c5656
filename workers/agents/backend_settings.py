"""Applies an agent's `backend` to its definition, and rejects settings that the backend would ignore."""

from typing import Any

import msgspec

from wakeline.kernel.types import profiles
from wakeline.kernel.types.definition import Definition
from wakeline.kernel.types.errors import SetupError
from wakeline.kernel.types.steps import WORKFLOW
from wakeline.workers.agents.teams import ask_user
from wakeline.workers.backends.base import Backend
from wakeline.workers.models import example_models

WORKFLOW_PROFILE = profiles.BackendProfile(overrides="none", frontend_tools="none")
_USED_BY_REMOTES = {
    "name",
    "description",
    "hooks",
    "output_schema",
    "max_steps",
    "max_attempts",
    "retention_ms",
    "archive_after_ms",
}
_ARGUMENT_OF_FIELD = {"instructions_function": "instructions", "max_calls": "speculation"} | dict.fromkeys(
    ("compacts", "compact_at_tokens", "compact_keep_tokens", "summariser"), "compaction"
)


def with_backend(owner: str, definition: Definition, backend: Any, *, has_tools: bool) -> Definition:
    if backend is WORKFLOW_PROFILE:
        return definition.replace(backend=WORKFLOW, profile=backend)
    if isinstance(backend, Backend):
        bare = Definition(name="", model="")
        unused = ["tools"] * has_tools + [
            _ARGUMENT_OF_FIELD.get(name, name)
            for name, value in msgspec.structs.asdict(definition).items()
            if name not in _USED_BY_REMOTES and value != getattr(bare, name)
        ]
        if unused:
            raise SetupError(
                f"{owner} has a remote backend, which brings its own `{unused[0]}`. Leave that out."
            )
        tools = (ask_user._spec,) if backend._profile.waits != "none" else ()
        return definition.replace(
            backend=backend._kind, model=backend.name, profile=backend._profile, tools=tools
        )
    if not isinstance(backend, profiles.BackendProfile | None):
        raise SetupError(f"{owner}: `backend` takes an A2ABackend, a TextBackend or a BackendProfile.")
    if not definition.model:
        raise SetupError(
            f'{owner} needs a `model`, such as "{example_models.OPENAI}", or a remote `backend`.'
        )
    profile = backend or profiles.LOCAL
    if mismatches := profiles.mismatches(msgspec.structs.asdict(profile), profiles.LOCAL):
        dimension, wanted, actual = msgspec.structs.astuple(mismatches[0])
        raise SetupError(
            f"{owner}: a profile can only restrict. The local `{dimension}` is {actual}, not {wanted}."
        )
    return definition.replace(profile=profile)
