"""What `wakeline` and `wakeline.testing` export, in words that are the same on every Python."""

import dataclasses
import inspect
import re
import types
import typing

import wakeline
import wakeline.testing
from wakeline.kernel.types.failures import FailureKind

EXPORTS = {name: getattr(module, name) for module in (wakeline, wakeline.testing) for name in module.__all__}
# Users get these from calls and never make them, so their constructors are private.
HANDED_OUT = {
    *("Approval", "Asked", "Blocked", "Branch", "Delta", "Event", "Mismatch", "Model", "Reset", "Run"),
    *("Session", "StreamEvent", "Supplied", "SyncRun", "Tool", "Wait", "Flow", "Workflow"),
    *("DelayedPrompt", "Progress", "RunInfo", "ScheduleInfo"),
}
# Exported for type hints alone: what is inside is the kernel's.
_OPAQUE = {"ToolWait"}
_PROTOCOLS = {"__aenter__", "__enter__", "__call__", "__getitem__"}


class Names:
    """`facts` are by owner. `mentioned` has each class that a signature or a field names."""

    def __init__(self):
        self.facts, self.mentioned = {}, set()
        for name, value in EXPORTS.items():
            title = name if name in wakeline.__all__ else f"testing.{name}"
            if name in _OPAQUE:
                self.facts[title] = ["for type hints"]
            elif inspect.isclass(value):
                self._add_class(title, value)
            else:
                self.facts[f"{title}()"] = self._call(value)

    def _add_class(self, title, cls):
        own = [base for base in reversed(cls.__mro__) if base.__module__.startswith("wakeline")]
        bases = [base for base in cls.__bases__ if base in EXPORTS.values() or issubclass(base, Exception)]
        facts = self.facts[title] = [f"is {base.__name__}" for base in bases]
        fields = {name: hint for name, hint in _hints(cls).items() if hint is not dataclasses.KW_ONLY}
        members = {name for base in own for name in (*vars(base), *_set_on_self(base))}
        for name in sorted(members | fields.keys()):
            if name.startswith("_") and name not in _PROTOCOLS:
                continue
            member = inspect.getattr_static(cls, name, None)
            # Every value has the same `replace`, and SyncClient's calls are made from Client's.
            is_spelt_out = name[0] != "_" and name != "replace" and cls is not wakeline.SyncClient
            if inspect.isfunction(member) or isinstance(member, staticmethod):
                facts.append(f"{name}()")
                if is_spelt_out:
                    self.facts[f"{title}.{name}()"] = self._call(getattr(cls, name))
            else:
                hint = _hints(member.fget)["return"] if isinstance(member, property) else fields.get(name)
                facts.append(f".{name}: {self._type(hint)}" if hint else f".{name}")
        if cls.__name__ in HANDED_OUT:
            return
        if hasattr(cls, "__struct_fields__") or dataclasses.is_dataclass(cls):
            self.facts[f"{title}()"] = self._parameters(inspect.signature(cls), {})
        elif inspect.isfunction(cls.__init__):
            self.facts[f"{title}()"] = self._call(cls.__init__)[:-1]

    def _call(self, function):
        hints = _hints(function)
        result = f"{'await ' * inspect.iscoroutinefunction(function)}-> {self._type(hints['return'])}"
        return [*self._parameters(inspect.signature(function), hints), result]

    def _parameters(self, signature, hints):
        """A number is a parameter's place. One with no number goes by keyword only."""
        facts, needed = [], []
        for place, each in enumerate((p for p in signature.parameters.values() if p.name != "self"), 1):
            if typing.get_origin(hint := hints.get(each.name)) is typing.Unpack:
                facts += [
                    f"{name}: {self._type(one)}" for name, one in _hints(*typing.get_args(hint)).items()
                ]
                continue
            is_many = each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
            fact = "**" if is_many else "" if each.kind is each.KEYWORD_ONLY else f"{place} "
            fact += each.name + "/" * (each.kind is each.POSITIONAL_ONLY)
            fact += f": {self._type(hints[each.name])}" if each.name in hints else ""
            if each.default is not each.empty:
                is_plain = isinstance(each.default, str | int | float | tuple | None)
                fact += f" = {each.default!r}" if is_plain else " = ..."
            elif not is_many:
                needed.append(each.name)
            facts.append(fact)
        return [*facts, f"needs({', '.join(needed)})"]

    def _type(self, hint):
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if hint == FailureKind:
            return "str"
        if isinstance(hint, list):
            return f"[{', '.join(map(self._type, hint))}]"
        if origin is typing.Literal:
            return "|".join(sorted(map(repr, parts)))
        if origin in (typing.Union, types.UnionType):
            return "|".join(sorted(set(map(self._type, parts))))
        if origin:
            return f"{self._type(origin)}[{', '.join(map(self._type, parts))}]"
        if inspect.isclass(hint):
            self.mentioned.add(hint)
        return {type(None): "None", None: "None", ...: "..."}.get(hint) or getattr(hint, "__name__", hint)


def _hints(owner):
    return typing.get_type_hints(owner, localns=EXPORTS)


def _set_on_self(cls):
    """Attributes that the class does not declare."""
    source = inspect.getsource(cls)
    return re.findall(r"(?:^ +|, )self\.(\w+)(?=(?:, self\.\w+)*(?::.*)? = )", source, re.MULTILINE)
