"""LangChain's `BaseTool`."""

import copy
import dis
import inspect
from contextvars import ContextVar
from functools import wraps
from typing import Any, cast

from langchain_core.messages import ToolMessage
from langchain_core.messages.tool import ToolOutputMixin
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import BaseTool, BaseToolkit, StructuredTool, Tool, ToolException
from langchain_core.tools.base import _format_output, _handle_tool_error
from langchain_core.utils.function_calling import convert_to_openai_function
from langsmith import tracing_context
from pydantic import v1

from wakeline.kernel.types import files
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Content, Text
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.libraries.adapted import Adapted, unsupported
from wakeline.workers.tools.libraries.content import FILE_LEFT_OUT, converted, file_at, image_at
from wakeline.workers.tools.libraries.inspection import hints, needs_approval, parts
from wakeline.workers.tools.libraries.langchain_injection import Injection
from wakeline.workers.tools.libraries.running import checking, in_thread, settled
from wakeline.workers.tools.wrappers import layers_of

_SHARED_KEYS = {"type", "id", "index", "extras", "cache_control"}
_IMAGE_KEYS = {"url", "base64", "data", "mime_type", "source", "source_type", "file_id", "detail"}
_FILE_KEYS = _IMAGE_KEYS | {"filename", "title", "context", "citations", "metadata"}
_KEYS = {"text": {"text", "annotations"}, "image": _IMAGE_KEYS, "image_url": {"image_url"}}
_returned = ContextVar[list[Any]]("returned")


def adapt(value: object) -> Adapted:
    tool = _checked(value)
    body, is_async = _body(tool)
    if any(map(_is_command, parts(hints(body).get("return")))):
        raise unsupported(
            tool, "returns a `Command`, but there is no graph to update. Return the result itself."
        )
    injection = Injection(tool, body)
    try:
        parameters = injection.hidden_from(convert_to_openai_function(tool)["parameters"])
    except Exception as error:
        raise unsupported(
            tool, "has arguments that LangChain cannot describe. Give it a simpler `args_schema`."
        ) from error
    model = injection.validating(tool.args_schema)
    if isinstance(model, type) and issubclass(model, v1.BaseModel):
        shown = parameters["properties"].keys() | injection.hidden
        if any(each.alt_alias and each.alias not in shown for each in model.__fields__.values()):
            raise unsupported(tool, "has an alias that LangChain drops. Use Pydantic 2 for `args_schema`.")
    # `handle_validation_error` would also catch a ValidationError from the tool's body.
    runner = tool.model_copy(update={"handle_validation_error": False, "args_schema": model})
    vars(runner).update(_recording(tool))

    async def run(ctx: ToolContext, /, **arguments: Any) -> Any:
        with checking(tool.name, ctx.call):
            config, supplied = injection.values(ctx)
            arguments = {name: value for name, value in arguments.items() if name not in injection.hidden}
            # LangChain validates again, but its error cannot be told from one in the tool's body.
            if isinstance(model, type):
                validate = getattr(model, "model_validate", None) or cast(Any, model).parse_obj
                validate(copy.deepcopy(arguments) | supplied)
        call = {"type": "tool_call", "id": ctx.call, "name": tool.name, "args": arguments | supplied}
        _returned.set(returned := list[Any]())
        try:
            with tracing_context(enabled=False):
                output = await runner.ainvoke(call, config) if is_async else runner.invoke(call, config)
                return _result(await _unformatted(tool, output, returned[-1]) if returned else output)
        except ToolException as error:
            raise ToolError(str(error) or "The tool failed.") from None

    options: dict[str, Any] = {"name": tool.name, "description": tool.description, "parameters": parameters}
    inside = [getattr(step, "func", None) or getattr(step, "afunc", step) for step in _steps(body)] or [body]
    # A Wakeline tool that is only one step or one side lends none of its options but this one.
    if any(map(needs_approval, [*inside, getattr(tool, "func", None), getattr(tool, "coroutine", None)])):
        options["approval"] = True
    wrapped = inside[0] if len(inside) == 1 and callable(inside[0]) else body
    return Adapted(run if is_async else in_thread(run), options, wrapped)


def _checked(value: object) -> BaseTool:
    if isinstance(value, type):
        raise unsupported(value, "is a class. Pass an instance of it.")
    if isinstance(value, BaseToolkit):
        raise unsupported(value, "is a toolkit. List its tools, as in `tools=[*toolkit.get_tools()]`.")
    if not isinstance(value, BaseTool):
        raise unsupported(
            value, "is not a LangChain tool. Make it one with `.as_tool()` or `create_retriever_tool`."
        )
    if value.return_direct:
        raise unsupported(
            value,
            "has `return_direct`, but every result goes back to the model. "
            'To accept that, pass its `.model_copy(update={"return_direct": False})`.',
        )
    return value


def _body(tool: BaseTool) -> tuple[Any, bool]:
    """The function that runs, and whether it is the async one. That is preferred where it is real."""
    if isinstance(tool, StructuredTool | Tool) and (tool.func or tool.coroutine):
        plain, awaited = tool.func, tool.coroutine
    else:
        plain, awaited = tool._run, None if type(tool)._arun is BaseTool._arun else tool._arun
    if plain is None or (awaited and _is_stub(plain) and not _is_stub(awaited)):
        return awaited, True
    # The async side of these only runs the plain one in the loop's executor.
    steps = _steps(plain)
    if awaited is None or _is_stub(awaited) or (steps and all(map(_is_plain, steps))):
        return plain, False
    return awaited, True


def _steps(function: Any) -> list[Any]:
    """The runnables behind a function that `as_tool` or `create_retriever_tool` made."""
    if not (
        inspect.isroutine(function) and str(getattr(function, "__module__", "")).startswith("langchain_core.")
    ):
        return []
    found = inspect.getclosurevars(function).nonlocals
    runnable = found.get("runnable") or found.get("retriever") or getattr(function, "__self__", None)
    runnable = getattr(runnable, "bound", runnable)
    return list(getattr(runnable, "steps", [runnable]))


def _is_plain(step: Any) -> bool:
    if isinstance(step, BaseTool):
        return not _body(step)[1]
    if isinstance(step, BaseRetriever):
        return not _is_stub(step._get_relevant_documents)
    return isinstance(step, RunnableLambda) and hasattr(step, "func")


def _is_stub(function: Any) -> bool:
    """Whether all that it can do is raise."""
    code = getattr(layers_of(function)[-1], "__code__", None)
    exits = ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE")
    return code is not None and not any(step.opname in exits for step in dis.get_instructions(code))


def _recording(tool: BaseTool) -> dict[str, Any]:
    """Methods that keep what the tool returns, since LangChain passes on only its `str`."""

    def keep(value: Any) -> Any:
        _returned.get([]).append(value)
        return ("", None) if inspect.isawaitable(value) else value  # A pair fits each `response_format`.

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return keep(await tool._arun(*args, **kwargs))

    plain = wraps(tool._run)(lambda *args, **kwargs: keep(tool._run(*args, **kwargs)))
    return {"_run": plain, "_arun": wraps(tool._arun)(awaited)}


async def _unformatted(tool: BaseTool, output: Any, returned: Any) -> Any:
    """The content that `returned` holds, in place of the text that LangChain made of it in `output`."""
    try:
        value = await settled(returned)
    except ToolException as error:
        handled = _handle_tool_error(error, flag=tool.handle_tool_error or str(error))
        return _format_output(handled, None, "", tool.name, "error")
    content, _ = value if tool.response_format == "content_and_artifact" else (value, None)
    # A subclass may edit the message on its way out, as to redact it.
    entries = (getattr(tool, name).__module__ for name in ("invoke", "ainvoke", "run", "arun"))
    if value is returned and not all(each.startswith("langchain_core.") for each in entries):
        unedited = _format_output(content, None, "", tool.name, "success")
        if any(getattr(output, key, None) != getattr(unedited, key, None) for key in ("content", "status")):
            return output
    return content


def _result(output: Any) -> Any:
    if isinstance(output, ToolMessage):
        if output.status == "error":
            raise ToolError(str(output.text) or "The tool failed.")
        output = output.content
    items = output if isinstance(output, list) else [output]
    if not any(isinstance(each, ToolOutputMixin) for each in items):
        return converted(output, _block) if isinstance(output, list | tuple) else output
    match output:
        case [only]:
            return _result(only)
        case object(update={"messages": [ToolMessage() as message], **rest}, goto=[]) if not rest:
            return _result(message)
    raise TypeError("The tool returned a `Command` or several messages, but there is no graph to update.")


def _is_command(kind: type) -> bool:
    return ToolOutputMixin in kind.__mro__ and ToolMessage not in kind.__mro__


def _block(item: Any) -> Content | None:
    kind = item.get("type") if isinstance(item, dict) else None
    if not isinstance(kind, str) or item.keys() - _SHARED_KEYS - _KEYS.get(kind, _FILE_KEYS):
        return None
    match item:
        # An id that LangChain did not make belongs to a record, and the model may need it.
        case {"id": str() | int() as own} if not str(own).startswith("lc_") and "base64" not in item:
            return None
        case {"type": "text", "text": str(text)}:
            return Text(text)
        case (
            {"type": "image_url", "image_url": {"url": str(url)} | str(url)}
            | {"type": "image", "url": str(url)}
            | {"type": "image", "source": {"url": str(url)}}
        ):
            return image_at(url)
        case (
            {"type": "image", "base64": data, "mime_type": kind}
            | {"type": "image", "data": data, "mime_type": kind}
            | {"type": "image", "source": {"data": data, "media_type": kind}}
        ):
            return image_at(f"data:{kind};base64,{data}")
        case (
            {"base64": str(data), "mime_type": str(kind)}
            | {"source_type": "base64", "data": str(data), "mime_type": str(kind)}
            | {"source": {"type": "base64", "data": str(data), "media_type": str(kind)}}
        ):
            return file_at(f"data:{kind};base64,{data}", kind, _file_name(item))
        case {"type": "file", "url": str(url), "mime_type": str(kind)} if files.is_document(kind):
            return file_at(url, kind, _file_name(item))
        case {"base64": str()} | {"source_type": "base64"} | {"source": {"type": "base64"}}:
            return FILE_LEFT_OUT
    return None


def _file_name(item: dict[str, Any]) -> Any:
    places = (item, item.get("extras"), item.get("metadata"))
    names = (each.get("filename") for each in places if isinstance(each, dict))
    return next(filter(None, names), item.get("title"))
