"""Looks inside type hints: through unions, aliases and the fields of classes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, InitVar, is_dataclass
from types import FrameType, NoneType, UnionType
from typing import Annotated, Any, ClassVar, Final, TypeVar, Union, get_args, get_origin, get_type_hints

from wakeline.workers.common.context import ToolContext

Scope = Mapping[str, Any]
"""The local names that postponed hints may use."""

# What other libraries fill in themselves. Most are dataclasses or the like, which a model could send.
_FOREIGN_CONTEXTS = {
    "agents": ("RunContextWrapper",),
    "fastmcp": ("Context",),
    "langchain_core": ("InjectedToolArg", "RunnableConfig"),
    "langgraph": ("Runtime", "ToolRuntime"),
    "mcp": ("Context",),
    "pydantic_ai": ("RunContext",),
}

_RULES = {"gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length", "pattern", "alias"}


def locals_for(code: Any, caller: FrameType | None) -> Scope:
    """The caller's local names, if the function was defined there. Else they would hide its module's."""
    if caller is None or getattr(code, "__globals__", None) is not caller.f_globals:
        return {}
    return dict(caller.f_locals) if code.__qualname__.startswith(caller.f_code.co_qualname + ".") else {}


def parts_of(hint: Any, scope: Scope, skips: Callable[[Any], bool] = lambda _: False) -> list[Any]:
    """The hint and all that it holds, but for what is inside those that `skips` picks. Raises NameError."""
    found: dict[int, Any] = {}
    unseen = [hint]
    while unseen:
        if id(part := unseen.pop()) not in found:
            found[id(part)] = part
            unseen += () if skips(part) else _inside(part, scope)
    return list(found.values())


def choices_of(hint: Any) -> list[Any]:
    """The types that a value of this hint may have, other than None."""
    origin = get_origin(hint)
    if origin in (Annotated, Final):
        return choices_of(get_args(hint)[0])
    if inner := get_args(hint) if origin in (Union, UnionType) else _stands_for(origin or hint):
        return [choice for each in inner for choice in choices_of(each)]
    return [] if hint is NoneType else [origin or hint]


def notes_in(hint: Any) -> tuple[Any, ...]:
    return get_args(hint)[1:] if get_origin(hint) is Annotated else ()


def note_in(hint: Any) -> str | None:
    """The description in `Annotated[int, "How many."]`."""
    options = get_args(hint) if get_origin(hint) is Union and len(choices_of(hint)) == 1 else [hint]
    notes = [note for each in options for note in notes_in(each) if type(note) is str]
    return notes[-1] if notes else None


def is_pydantic_class(part: object) -> bool:
    return isinstance(part, type) and hasattr(part, "__pydantic_fields__")


def is_typed_dict(part: object) -> bool:
    return isinstance(part, type) and hasattr(part, "__required_keys__")


def is_context(part: object) -> bool:
    return isinstance(part, type) and issubclass(part, ToolContext)


def foreign_context(part: object) -> str | None:
    """The name of the other library's context type that this is, if it is one."""
    for base in (part if isinstance(part, type) else type(part)).__mro__:
        library = base.__module__.partition(".")[0]
        if base.__name__ in _FOREIGN_CONTEXTS.get(library, ()):
            return f"{library}'s `{base.__name__}`"
    return None


def _inside(part: Any, scope: Scope) -> Iterable[Any]:
    if (origin := get_origin(part)) is not None:
        return () if origin is ClassVar else (origin, *get_args(part))
    if is_pydantic_class(part):
        if hasattr(part, "model_rebuild"):  # It may name a class that was defined after it.
            part.model_rebuild(raise_errors=False, _types_namespace=_for_class(part, scope))
        fields = part.__pydantic_fields__.values()
        return [each for field in fields for each in (field.annotation, *field.metadata)]
    if is_record(part) and not (is_context(part) or foreign_context(part)):
        # Pydantic reads a class's attributes too: `Field(...)` as a default, and validators.
        attributes = [each for base in part.__mro__ for each in vars(base).values() if is_rule(each)]
        attributes += [
            each
            for each in getattr(part, "__dataclass_fields__", {}).values()
            if _RULES & each.metadata.keys()
        ]
        hints = get_type_hints(part, None, _for_class(part, scope), include_extras=True)
        return [*hints.values(), *attributes]
    return _stands_for(part)


def _for_class(cls: type, scope: Scope) -> Scope:
    return {**(scope if "<locals>" in cls.__qualname__ else {}), cls.__name__: cls}


def is_rule(part: object) -> bool:
    """Whether this is `Field(...)`, a validator or the like, which only Pydantic enforces."""
    if isinstance(part, type):
        return False
    libraries = {base.__module__.partition(".")[0] for base in type(part).__mro__}
    is_foreign = not libraries.isdisjoint(("pydantic", "annotated_types"))
    # Pydantic reads the `metadata` of a dataclass's field as the arguments of a `Field`.
    return is_foreign or isinstance(part, Field) or hasattr(type(part), "__get_pydantic_core_schema__")


def is_record(part: object) -> bool:
    marks = ("_fields", "__struct_fields__", "__attrs_attrs__")
    return isinstance(part, type) and (
        is_dataclass(part) or is_typed_dict(part) or any(hasattr(part, each) for each in marks)
    )


def _stands_for(part: Any) -> tuple[Any, ...]:
    """The types behind an alias, a NewType, a type variable or an InitVar."""
    if isinstance(part, TypeVar):
        return (part.__bound__,) if part.__bound__ else part.__constraints__
    if isinstance(part, InitVar):
        return (part.type,)
    attribute = {"TypeAliasType": "__value__", "NewType": "__supertype__"}.get(type(part).__name__)
    return (getattr(part, attribute),) if attribute else ()
