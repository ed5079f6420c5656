"""The OpenAI Agents SDK's `FunctionTool`."""

import copy
import inspect
import json
import sys
from functools import partial
from mimetypes import guess_type
from typing import Any

import agents
from agents.function_schema import FuncSchema, function_schema
from agents.tool import resolve_function_tool_failure_error_function
from agents.tool_context import ToolContext as SdkContext

from wakeline.kernel.types import files
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Content, Text
from wakeline.workers.common.context import ToolContext
from wakeline.workers.common.logs import log
from wakeline.workers.tools.libraries.adapted import Adapted, unsupported
from wakeline.workers.tools.libraries.content import FILE_LEFT_OUT, converted, file_at, image_at
from wakeline.workers.tools.libraries.inspection import subschemas
from wakeline.workers.tools.libraries.running import checking, in_thread, result_of, settled


def adapt(tool: object) -> Adapted:
    if isinstance(tool, agents.Agent | agents.Handoff) or getattr(tool, "_is_agent_tool", False):
        raise unsupported(tool, "is an agent. Make it a `wakeline.Agent`, in `delegates` or `handoffs`.")
    if not isinstance(tool, agents.FunctionTool):
        raise unsupported(
            tool,
            "is run by OpenAI or by its SDK's runner, so a worker cannot run it. "
            "Write a function that does the same. For an MCP server, use `wakeline.MCP`.",
        )
    _check(tool)
    # The SDK's invoker hides exceptions and has its own threads, so a decorated function is called directly.
    wrapped: Any = getattr(tool, "__wrapped__", None)
    is_instance = callable(wrapped) and not (inspect.isroutine(wrapped) or inspect.isclass(wrapped))
    body = wrapped.__call__ if is_instance else wrapped
    schema = body and function_schema(
        body, name_override="tool", use_docstring_info=False, strict_json_schema=False
    )

    async def run(ctx: ToolContext, /, **arguments: Any) -> Any:
        text, agent = json.dumps(arguments), agents.Agent[Any](name=ctx.agent)
        context = SdkContext(
            ctx.deps, tool_name=tool.name, tool_call_id=ctx.call, tool_arguments=text, agent=agent
        )
        with agents.trace(tool.name, disabled=True):
            with checking(tool.name, ctx.call):
                await _guard_input(tool, context, agent)
                call = _bound(body, schema, context) if schema else partial(_invoke, tool, context)
            output = await result_of(call)
            if schema and tool._output_type_adapter:
                output = tool._output_type_adapter.validate_python(output)
            return converted(await _guard_output(tool, context, agent, output), _block)

    parameters = _with_defaults_optional(tool, schema) if schema else tool.params_json_schema
    # `approval` is the same for every call, so a function that decides it counts as True.
    asked = {"approval": bool(tool.needs_approval), "timeout": tool.timeout_seconds}
    options: dict[str, Any] = {"name": tool.name, "description": tool.description, "parameters": parameters}
    options |= {option: value for option, value in asked.items() if value}
    is_plain = schema and not inspect.iscoroutinefunction(body)
    return Adapted(in_thread(run) if is_plain else run, options, wrapped)


def _check(tool: agents.FunctionTool) -> None:
    if not tool.is_enabled:
        raise unsupported(tool, "has `is_enabled=False`. Leave it out of `tools`.")
    if tool.allowed_callers and "direct" not in tool.allowed_callers:
        raise unsupported(tool, 'may not be called by a model. Add "direct" to its `allowed_callers`.')
    on_failure = resolve_function_tool_failure_error_function(tool)
    if tool.timeout_error_function or on_failure not in (None, agents.default_tool_error_function):
        log.warning(
            "The model never sees what the error function of tool `%s` returns. Raise `ToolError` instead.",
            tool.name,
        )


def _with_defaults_optional(tool: agents.FunctionTool, schema: FuncSchema) -> dict[str, Any]:
    """A strict schema requires every field, but only a model in strict mode writes them all."""
    parameters, loose = copy.deepcopy(tool.params_json_schema), schema.params_json_schema
    models = {each.get("title"): each for each in loose.get("$defs", {}).values()}
    for each in subschemas(parameters):
        model = loose if each is parameters else models.get(str(each.get("title")))
        if tool.strict_json_schema and model and "required" in each:
            each["required"] = model.get("required", [])
    return parameters


def _bound(body: Any, schema: FuncSchema, context: SdkContext[Any]) -> partial[Any]:
    placed, named = schema.to_call_args(
        schema.params_pydantic_model.model_validate_json(context.tool_arguments)
    )
    return partial(body, *([context] if schema.takes_context else []), *placed, **named)


class _Failure:
    """Takes the exception that the SDK is handling when the SDK asks whether it may trace it."""

    error: BaseException | None = None

    def __bool__(self) -> bool:
        self.error = self.error or sys.exception()
        return False


async def _invoke(tool: agents.FunctionTool, context: SdkContext[Any]) -> Any:
    """A hand-made invoker may call one of the SDK's, which reports an exception only to its tracing."""
    failure: Any = _Failure()
    span: Any = agents.custom_span(tool.name)
    # The invoker may have a context or a span of its own, so both are watched.
    context.run_config = agents.RunConfig(tracing_disabled=True, trace_include_sensitive_data=failure)
    span.set_error = lambda _: bool(failure)
    with span:
        output = await settled(tool.on_invoke_tool(context, context.tool_arguments))
    if failure.error:
        raise failure.error
    return output


async def _guard_input(tool: agents.FunctionTool, context: SdkContext[Any], agent: agents.Agent[Any]) -> None:
    if callable(tool.is_enabled) and not await settled(tool.is_enabled(context, agent)):
        raise ToolError("Not run: this tool is not enabled now.")
    for guardrail in tool.tool_input_guardrails or ():
        verdict = await settled(guardrail.guardrail_function(agents.ToolInputGuardrailData(context, agent)))
        if verdict.behavior["type"] != "allow":
            raise ToolError(verdict.behavior.get("message", "Not run: a guardrail refused the call."))


async def _guard_output(
    tool: agents.FunctionTool, context: SdkContext[Any], agent: agents.Agent[Any], output: Any
) -> Any:
    for guardrail in tool.tool_output_guardrails or ():
        data = agents.ToolOutputGuardrailData(context, agent, output)
        verdict = await settled(guardrail.guardrail_function(data))
        if verdict.behavior["type"] != "allow":
            return verdict.behavior.get("message", "The tool ran, but a guardrail withheld its result.")
    return output


def _block(item: Any) -> Content | None:
    is_block = isinstance(item, agents.ToolOutputText | agents.ToolOutputImage | agents.ToolOutputFileContent)
    match item.model_dump(exclude_none=True) if is_block else item:
        case {"type": "text", "text": str(text), **rest} if not rest:
            return Text(text)
        case {"type": "image", "image_url": str(url), **rest} if rest.keys() <= {"detail", "file_id"}:
            return image_at(url)
        case {"type": "file", "file_url": str(url)} if is_block:
            kind = guess_type(url.partition("?")[0])[0]
            return file_at(url, kind, item.filename) if kind in files.DOCUMENT_EXTENSIONS else Text(url)
        case {"type": "file", "file_data": str(data), **rest} if rest.keys() <= {"filename", "file_id"}:
            # The SDK takes a `data:` URL or bare base64, whose type only the name tells.
            name = str(rest.get("filename") or "")
            url = data if data.startswith("data:") else f"data:{guess_type(name)[0]};base64,{data}"
            return file_at(url, None, name)
    return FILE_LEFT_OUT if is_block else None
