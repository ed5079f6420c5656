"""Validates a prompt's options, and decisions on calls that wait."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec

from wakeline.kernel.admission.checks import check_name, check_size, checked_json, converted, invalid, quoted
from wakeline.kernel.log.commands import Decision
from wakeline.kernel.types.budget import Budget
from wakeline.kernel.types.definition import EFFORT, EFFORTS, TOOL_NAME, ToolSpec
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.limits import Limits
from wakeline.kernel.types.messages import Content, JsonObject, Value
from wakeline.kernel.types.plans import Overrides, RunOptions

_MAX_REASON = 4000


class _ClientTool(Value, frozen=True, forbid_unknown_fields=True):
    name: str
    description: str = ""
    parameters: JsonObject = msgspec.field(default_factory=lambda: {"type": "object", "properties": {}})


def options_of(
    limits: Limits,
    version: Any,
    resolver: Any,
    overrides: Any,
    client_tools: Any,
    decisions: tuple[Decision, ...],
    budget: Any = None,
) -> RunOptions:
    return RunOptions(
        None if version is None else check_name("version", version),
        None if resolver is None else check_name("resolver", resolver),
        None if overrides is None else overrides_of(overrides),
        _client_tools(client_tools or (), limits),
        tuple(each.call for each in decisions),
        budget_of(budget),
    )


def budget_of(given: Any) -> Budget | None:
    if isinstance(given, Budget | None):
        return given
    return converted(given, Budget, "`budget` may hold `total_tokens` and `usd`")


def overrides_of(settings: Any) -> Overrides | None:
    rule = "`overrides` may hold `model`, `temperature`, `max_output_tokens` and `reasoning_effort`"
    overrides = converted(settings, Overrides, rule)
    if overrides.temperature is not None and not 0 <= overrides.temperature < math.inf:
        raise invalid(f"The `temperature` is {overrides.temperature}. Give a number from 0.")
    if overrides.max_output_tokens is not None and not 0 < overrides.max_output_tokens < 2**31:
        raise invalid("`max_output_tokens` must be a whole number from 1.")
    if overrides.reasoning_effort is not None and not EFFORT.fullmatch(overrides.reasoning_effort):
        raise invalid(f"The `reasoning_effort` is {quoted(overrides.reasoning_effort)}. {EFFORTS}")
    if overrides.model is not None:
        check_name("model", overrides.model)
    return None if overrides == Overrides() else overrides


def decision_of(
    call: Any,
    decision: Any,
    limits: Limits,
    *,
    by: Any = None,
    arguments: Any = None,
    reason: Any = None,
    result: tuple[Content, ...] = (),
) -> Decision:
    if decision not in ("approve", "deny", "answer"):
        raise invalid(f"A decision is `approve`, `deny` or `answer`, not {quoted(decision)}.")
    if not isinstance(reason, str | None):
        raise invalid(f"`reason` must be a string, not {quoted(reason)}.")
    if arguments is not None:
        arguments = checked_json("arguments", arguments, limits)
        check_size("`arguments`", len(msgspec.json.encode(arguments)), limits)
    by = check_name("by", by) if by not in (None, "") else ""
    reason = storable_text((reason or "")[:_MAX_REASON])
    return Decision(check_name("call", call), decision, by, arguments, reason, result)


def _client_tools(declared: Any, limits: Limits) -> tuple[ToolSpec, ...]:
    if not isinstance(declared, list | tuple) or not all(isinstance(each, Mapping) for each in declared):
        raise invalid("`client_tools` is a list of dicts with `name`, `description` and `parameters`.")
    if len(declared) > limits.max_client_tools:
        raise Refused("limit", f"There are over {limits.max_client_tools} client tools (max_client_tools).")
    tools: dict[str, ToolSpec] = {}
    for number, each in enumerate(declared, 1):
        try:
            tool = msgspec.convert(checked_json("client_tools", dict(each), limits), _ClientTool)
        except msgspec.ValidationError as error:
            raise invalid(
                f"Client tool {number} has `name`, `description` and `parameters`: {str(error)[:120]}."
            ) from None
        if not TOOL_NAME.fullmatch(tool.name) or tool.name in tools:
            raise invalid(
                f"Client tool {number} needs a name of its own, of 1 to 64 letters, digits, `_` and `-`."
            )
        tools[tool.name] = ToolSpec(tool.name, tool.description, tool.parameters, kind="client_tool")
    return tuple(tools.values())
