"""The arguments of a LangChain tool that come from the application, and never from the model."""

import inspect
from typing import Annotated, Any, Literal

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, Tool
from langchain_core.tools.base import FILTERED_ARGS, get_all_basemodel_annotations
from pydantic import BaseModel, PlainSerializer, PydanticUserError, TypeAdapter, create_model

from wakeline.kernel.types.errors import ToolError
from wakeline.workers.common.context import ToolContext
from wakeline.workers.tools.libraries.adapted import unsupported
from wakeline.workers.tools.libraries.inspection import hints, mentions, parts
from wakeline.workers.tools.schema import without_properties

_Source = Literal["ctx", "call", "config", "runtime", "context"]
_Opaque = Annotated[Any, InjectedToolArg, PlainSerializer(lambda _: None)]
_ABSENT = object()
_WAY_OUT = "Take a `ToolRuntime` instead, whose `context` is the worker's `deps`."


class Injection:
    def __init__(self, tool: BaseTool, body: Any) -> None:
        declared = [each for each in hints(body).items() if each[0] != "return"]
        parameters = inspect.signature(body).parameters if declared else {}
        if isinstance(tool.args_schema, type):
            declared += get_all_basemodel_annotations(tool.args_schema).items()
        sources = {name: source for name, hint in declared if (source := _source(tool, name, hint))}
        self.hidden = {*sources, *(name for name in FILTERED_ARGS if name in parameters)}
        self._reads_config = not {"config", "runtime"}.isdisjoint(sources.values())
        # LangChain fills in a plain `RunnableConfig` by itself, and a partial has its own values.
        filled = {name for name, hint in declared if hint is RunnableConfig} | {
            *getattr(body, "keywords", ())
        }
        if isinstance(tool, Tool):  # It takes its one input, and nothing else.
            filled = self.hidden
        self._sources = {name: source for name, source in sources.items() if name not in filled}
        self._required = {name for name, each in parameters.items() if each.default is each.empty}
        allows_more = getattr(tool.args_schema, "model_config", {}).get("extra") == "allow"
        # A field that is not listed could be the alias of a hidden one.
        self._is_open = isinstance(tool.args_schema, dict) or (allows_more and not self.hidden)

    def hidden_from(self, schema: dict[str, Any]) -> dict[str, Any]:
        whole = {"type": "object", **schema, "properties": schema.get("properties", {})}
        schema = without_properties(whole, self.hidden)
        return schema if self._is_open else schema | {"additionalProperties": False}

    def validating(self, model: Any) -> Any:
        fields = model.model_fields if isinstance(model, type) and issubclass(model, BaseModel) else {}
        # LangChain shows a field by its name, but validates it by its alias.
        if any(each.validation_alias for each in fields.values()):
            by_name = {"populate_by_name": True, "validate_by_name": True, "serialize_by_alias": False}
            model = create_model(model.__name__, __base__=model, __cls_kwargs__=by_name)
        # It dumps the validated arguments, and Pydantic would print the `deps` in a warning.
        names = [name for name in fields if self._sources.get(name) in ("ctx", "runtime")]
        opaque: dict[str, Any] = dict.fromkeys(names, (_Opaque, ...))
        return create_model(model.__name__, __base__=model, **opaque) if opaque else model

    def values(self, ctx: ToolContext) -> tuple[RunnableConfig, dict[str, Any]]:
        """The config and the injected arguments of one call."""
        context = ctx.context if self._reads_config else {}
        config = RunnableConfig(configurable={**context, "thread_id": ctx.session})
        values: dict[str, Any] = {}
        for name, source in self._sources.items():
            if source == "runtime":
                values[name] = _runtime(ctx, config)
            elif source != "context":
                values[name] = {"ctx": ctx, "call": ctx.call, "config": config}[source]
            elif (value := ctx.get(name, _ABSENT)) is not _ABSENT:
                values[name] = value
            elif name in self._required:
                raise ToolError(f"Not run: the application sent no `{name}` in the prompt's context.")
        return config, values


def _source(tool: BaseTool, name: str, hint: Any) -> _Source | None:
    markers = {each for each in parts(hint) if InjectedToolArg in each.__mro__}
    if mentions(hint, ToolContext):
        return "ctx"
    if mentions(hint, RunnableConfig):
        return "config"
    if any(base.__name__ == "ToolRuntime" for each in parts(hint) for base in each.__mro__):
        return "runtime"
    if InjectedToolCallId in markers:
        return "call"
    # LangGraph also injects by this name alone.
    if markers - {InjectedToolArg} or (name == "runtime" and hint is inspect.Parameter.empty):
        raise unsupported(tool, f"takes `{name}` from a graph, and there is none. {_WAY_OUT}")
    if not markers:
        if _injects_within(hint, set()):
            raise unsupported(
                tool,
                f"has an injected field inside `{name}`, which the model would fill in. Make it an argument.",
            )
        return None
    try:
        TypeAdapter(hint).json_schema()
    except PydanticUserError:
        raise unsupported(
            tool, f"has `{name}` injected, but a prompt's context is only JSON. {_WAY_OUT}"
        ) from None
    return "context"


def _injects_within(hint: Any, seen: set[type]) -> bool:
    models = {each for each in parts(hint) if BaseModel in each.__mro__} - seen
    seen |= models
    fields = [each for model in models for each in get_all_basemodel_annotations(model).values()]
    return any(mentions(each, InjectedToolArg) or _injects_within(each, seen) for each in fields)


def _runtime(ctx: ToolContext, config: RunnableConfig) -> Any:
    from langgraph.prebuilt import ToolRuntime

    # An empty state would pass for a real one, where None fails on first use.
    return ToolRuntime[Any, Any](
        state=None,
        context=ctx.deps,
        config=config,
        stream_writer=lambda _: None,
        tool_call_id=ctx.call,
        store=None,
    )
