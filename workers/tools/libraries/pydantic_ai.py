"""Pydantic AI's `Tool`."""

import contextlib
import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, cast

from pydantic_ai import RunContext, Tool, exceptions, messages
from pydantic_ai.toolsets import AbstractToolset
from pydantic_ai.usage import RunUsage

from wakeline.kernel.types import files
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Content, File, Image, Text
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.libraries.adapted import Adapted, unsupported
from wakeline.workers.tools.libraries.content import FILE_LEFT_OUT, converted, image_at
from wakeline.workers.tools.libraries.inspection import needs_approval, uses_name
from wakeline.workers.tools.libraries.running import checking, in_thread, result_of, settled


def adapt(tool: object, approval: bool | None) -> Adapted | None:
    if isinstance(tool, AbstractToolset):
        raise unsupported(
            tool,
            "is a toolset. For a `FunctionToolset`, list `*toolset.tools.values()`, and set the toolset's "
            "time-out and what its wrappers add with `tool(...)`. For an MCP server, use `wakeline.MCP`.",
        )
    if not isinstance(tool, Tool):
        if callable(tool):
            return None
        raise unsupported(
            tool, "is not a tool that a worker can run. Pass a `pydantic_ai.Tool`, or a function."
        )
    is_approved = (tool.requires_approval or needs_approval(tool.function)) if approval is None else approval
    _check(tool, is_approval_decided=is_approved or approval is not None)
    schema = tool.function_schema
    validator = schema.adapt_args_validator(tool.args_validator)

    async def run(ctx: ToolContext, /, **arguments: Any) -> Any:
        context = RunContext(
            deps=ctx.deps,
            model=cast(Any, None),
            usage=RunUsage(),
            tool_name=tool.name,
            tool_call_id=ctx.call,
            tool_call_approved=is_approved,
            run_id=ctx.run,
            conversation_id=ctx.session,
        )
        with checking(tool.name, ctx.call), _definite_failures():
            named = schema.validator.validate_json(json.dumps(arguments))
            if validator:
                await settled(validator(context, **named))
        placed = [context] if schema.takes_ctx else []
        placed += [named.pop(name) for name in schema.positional_fields]
        placed += named.pop(schema.var_positional_field, ())
        with _definite_failures():
            return _result(await result_of(partial(schema.function, *placed, **named)))

    asked = {"approval": tool.requires_approval, "sequential": tool.sequential, "timeout": tool.timeout}
    options: dict[str, Any] = {
        "name": tool.name,
        "description": tool.description or "",
        "parameters": schema.json_schema,
    }
    options |= {option: value for option, value in asked.items() if value}
    function = run if schema.is_async else in_thread(run)
    vars(function)["_adapted_from"] = tool
    return Adapted(function, options, tool.function)


def _check(tool: Tool[Any], is_approval_decided: bool) -> None:
    code = (tool.function, tool.args_validator)
    if tool.prepare or type(tool).prepare_tool_def is not Tool.prepare_tool_def:
        raise unsupported(
            tool,
            "has `prepare`, but a tool's definition is fixed when its worker starts. Remove it, and offer "
            "the tool in some of the agent's `states`, or block its calls in a `before_tool` hook.",
        )
    if tool.ui_visibility not in (None, "public"):
        raise unsupported(
            tool,
            "has `ui_visibility`, but a session's readers see every call. Remove it, and take out what "
            "they must not see in an `after_tool` hook.",
        )
    if not is_approval_decided and any(uses_name(each, "ApprovalRequired") for each in code):
        raise unsupported(
            tool,
            "raises `ApprovalRequired`, but approval comes before a call starts. Give it "
            "`requires_approval=True`, or move the condition to a hook that returns `ask_approval`.",
        )
    if any(uses_name(each, "CallDeferred") for each in code):
        raise unsupported(
            tool, "raises `CallDeferred`, but a call must return its result. Wait for it in the tool."
        )


@contextlib.contextmanager
def _definite_failures() -> Iterator[None]:
    try:
        yield
    except (exceptions.ModelRetry, exceptions.ToolFailed) as error:
        raise ToolError(error.message) from None
    except exceptions.ApprovalRequired:
        raise ToolError("Not run: it needs approval, and the tool does not ask for it.") from None


def _result(value: Any) -> Any:
    if not isinstance(value, messages.ToolReturn):
        return converted(value, _block)
    result = converted(value.return_value, _block)
    if not value.content:
        return result
    has_blocks = isinstance(result, list) and any(isinstance(each, Content) for each in result)
    first = result if has_blocks else [result]
    more = [value.content] if isinstance(value.content, str) else value.content
    return converted([*first, *(Text(each) if isinstance(each, str) else each for each in more)], _block)


def _block(item: Any) -> Content | None:
    match item:
        case messages.BinaryContent() if item.is_image:
            return Image(item.data, item.media_type)
        case messages.BinaryContent() if item.media_type.startswith("text/"):
            return Text(item.data.decode())
        case messages.BinaryContent():
            return File(item.data, item.media_type) if files.is_document(item.media_type) else FILE_LEFT_OUT
        case messages.DocumentUrl():
            with suppress(ValueError):  # The library cannot tell the type from every URL.
                return File(url=item.url, media_type=item.media_type)
            return Text(item.url)
        case messages.ImageUrl():
            return image_at(item.url)
        case messages.FileUrl():
            return Text(item.url)
        case messages.TextContent():
            return Text(item.content)
    return None
