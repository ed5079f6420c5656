"""The page of the Python API."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from ops.docs.markdown import code, document, link, table
from ops.docs.source import EXPORTS, Docstring, Types, definition, members, parameters

TOPICS = {
    "Agents": "Agent Delegate Skill Budget Compaction State Transition Speculation",
    "Tools": "tool ToolContext Tool ToolWait ask_user MCP",
    "Workflows": "workflow Flow Workflow",
    "Hooks": "Hook Blocked Asked Supplied ModelRequest ToolSpec Reply",
    "Models": "OpenAIModel OpenAIResponsesModel AnthropicModel PydanticAIModel Fallback Model "
    "RateLimits Price",
    "Remote backends": "A2ABackend TextBackend BackendProfile",
    "Sending prompts": "Client Run SyncClient SyncRun Overrides",
    "Results and lists": "Result Failure Mismatch Usage Wait Session RunInfo Approval Branch DelayedPrompt",
    "Streams and events": "Delta Reset Progress StreamEvent Event",
    "Messages": "Message Text Image File Thinking ToolUse ToolResult Artifact Native",
    "Schedules and webhooks": "Schedule ScheduleInfo Webhook",
    "Workers": "Worker local Limits Projection Resolver PlanRequest Plan",
    "Errors": "WakelineError SetupError Refused NotFound ResultTimeout Unavailable StorageError ToolError "
    "StepFailed",
    "Testing": "ScriptedModel FunctionModel call assert_replays",
}
# Users get these from Wakeline, so the page shows their attributes and no constructor.
_RECEIVED = {
    *("Approval", "Asked", "Blocked", "Branch", "DelayedPrompt", "Delta", "Event", "Failure", "Flow"),
    *("Mismatch", "Model", "Native", "PlanRequest", "Progress", "Refused", "Reset", "Result", "Run"),
    *("RunInfo", "ScheduleInfo", "Session", "StepFailed", "StreamEvent", "Supplied"),
    *("SyncRun", "Tool", "ToolSpec", "ToolWait", "Wait", "Workflow"),
}
_BLOCKING = {"SyncClient": "Client", "SyncRun": "Run"}
_OPAQUE = {"ToolWait"}
# A tool's docstring is written for the model, and is part of its agent's version.
_INSTEAD_OF_DOCSTRING = {
    "ask_user": "A tool to put in an agent's `tools`. With it the model asks a person a `question`, and "
    "the run waits until [`Client.answer`](#clientanswer) gives the reply. It cannot be called directly."
}
_EXPLAINED_ONCE = ("session", "ctx")
_INTRODUCTION = """\
Import each name from `wakeline`, or from `wakeline.testing` if it is listed under [Testing](#testing).
A class that is shown with no constructor is one that Wakeline gives to you, or one that you subclass.
Records such as `Message` and `Result` are immutable: `record.replace(field=value)` returns a changed copy.
An argument named `session` is a session's id, and one named `ctx` is the run's [`ToolContext`](#toolcontext).
""".strip()


def page() -> str:
    return Reference().text


def heading(name: str) -> str:
    """Anchors ignore case, so the class `Tool` needs another heading than the function `tool`."""
    return f"`{name}` (class)" if name != name.lower() and name.lower() in EXPORTS else f"`{name}`"


class Reference:
    """The page as `text`, and in `missing` each name, member or argument that has no description."""

    def __init__(self) -> None:
        topics = {topic: names.split() for topic, names in TOPICS.items()}
        if odd := EXPORTS.keys() ^ {name for names in topics.values() for name in names}:
            raise SystemExit(f"TOPICS in {__file__} must list exactly the exports. Check {sorted(odd)}.")
        self.missing: list[str] = []
        self._types = Types()
        rows = [(link(topic), ", ".join(link(heading(n)) for n in names)) for topic, names in topics.items()]
        parts = [_INTRODUCTION, table(("Topic", "Names"), rows)]
        for topic, names in topics.items():
            parts.append(f"## {topic}")
            for name in names:
                entry = self._class if definition(name).is_class else self._function
                parts += [f"### {heading(name)}", *entry(name, definition(name), EXPORTS[name])]
        self.text = document("Python API", "the docstrings", [*parts, *self._other_types()])

    def _function(self, title: str, source: Any, value: Any) -> Iterator[str]:
        doc, result = Docstring.of(source), source.returns
        doc.prose = _INSTEAD_OF_DOCSTRING.get(title, doc.prose)
        start = "async def" if "async" in source.labels else "def"
        if source.overloads:  # The implementation's own result is `Any`.
            result = source.overloads[0].returns
        if awaited := re.fullmatch(r"Coroutine\[Any, Any, (.*)\]", self._types.text(result)):
            start, result = "async def", awaited[1]
        if any("asynccontextmanager" in str(each.value) for each in source.decorators):
            start = "@asynccontextmanager\nasync def"
        given = parameters(value, source.parameters)
        yield _fenced(self._types.signature(f"{start} {source.name}", given, result))
        yield self._described(title, doc.prose)
        said = doc.entries("Args")
        # The docstring may also explain keywords that go to `**options`.
        yield from self._arguments(
            title, "Arguments", [*(each.name for each in given), *said], said, doc.prose
        )
        yield from _outcomes(doc)

    def _class(self, name: str, source: Any, value: Any) -> Iterator[str]:
        found = members(source)
        public = {key: each for key, each in found.items() if key[0] != "_" and key != "replace"}
        attributes = {key: each for key, each in public.items() if each.is_attribute}
        is_record = dataclasses.is_dataclass(value) or issubclass(value, msgspec.Struct)
        is_built = name not in _RECEIVED and (is_record or "__init__" in found)
        doc, said = (
            Docstring.of(source, source.members.get("__init__") if is_built else None),
            descriptions(source),
        )
        bases = [b.__name__ for b in value.__mro__[1:] if b in EXPORTS.values() or b is TimeoutError]

        given = []
        if is_built:
            given = parameters(value, attributes.values() if is_record else found["__init__"].parameters)
            yield _fenced(self._types.signature(name, given, None))
        yield self._described(name, doc.prose)
        if bases:
            yield f"It is a subclass of {' and '.join(map(_mention, bases))}."
        if name in _BLOCKING:
            calls = (link(f"`{_BLOCKING[name]}.{key}`") for key in public if callable(getattr(value, key, 0)))
            yield f"Call these without `await`: {', '.join(calls)}."
            return
        if name == "Limits":
            yield "[Settings](settings.md#limits) explains each limit."
            self.missing += [f"Limits.{key}" for key in attributes if not said.get(key)]
            return
        names = [each.name for each in given]
        yield from self._arguments(name, "Fields" if is_record else "Arguments", names, said, doc.prose)
        yield from _outcomes(doc)
        lines = []
        for key, each in attributes.items():
            if key not in names and name not in _OPAQUE:
                hint = f" (`{self._types.text(each.annotation)}`)" if each.annotation else ""
                lines.append(f"- `{key}`{hint}: {said.get(key, '')}".removesuffix(": "))
                if not said.get(key) and f"`{key}`" not in doc.prose:
                    self.missing.append(f"{name}.{key}")
        yield from _listed("Attributes", lines)

        methods = {key: each for key, each in public.items() if each.is_function}
        if len(methods) > 5:
            yield "**Methods:** " + ", ".join(link(f"`{name}.{key}`") for key in methods)
        for key, each in methods.items():
            yield f"#### `{name}.{key}`"
            yield from self._function(f"{name}.{key}", each, getattr(value, key))

    def _arguments(
        self, path: str, title: str, names: list[str], said: dict[str, str], prose: str
    ) -> Iterator[str]:
        alike: dict[str, list[str]] = {}
        for name in dict.fromkeys(names):
            # The signature names an argument already, so one that the prose explains needs no line.
            if said.get(name):
                alike.setdefault(said[name], []).append(name)
            elif f"`{name}`" not in prose and name not in _EXPLAINED_ONCE:
                self.missing.append(f"{path}.{name}")
        return _listed(title, [f"- {code(group)}: {text}" for text, group in alike.items()])

    def _described(self, title: str, prose: str) -> str:
        if not prose:
            self.missing.append(title)
        return prose

    def _other_types(self) -> Iterator[str]:
        yield "## Other types"
        yield "The signatures above use these names, which `wakeline` does not export."
        rows = []
        for name, source in sorted(self._types.unexported.items()):
            if source.is_attribute:
                rows.append((f"`{name}`", f"`{self._types.text(source.value)}`"))
                continue
            kinds = [
                link(heading(each))
                for each in EXPORTS
                if definition(each).is_class and source in definition(each).mro()
            ]
            rows.append((f"`{name}`", " or ".join(kinds) or Docstring.of(source).prose.partition("\n\n")[0]))
        yield table(("Name", "What it stands for"), rows)


def descriptions(cls: Any) -> dict[str, str]:
    """What a class and its bases say of their arguments and attributes, in sections or under each one."""
    said: dict[str, str] = {}
    for each in reversed((cls, *cls.mro())):
        for key, member in each.members.items():
            if not member.is_alias and member.is_attribute and member.docstring:
                said[key] = " ".join(member.docstring.value.split())
        said |= Docstring.of(each, each.members.get("__init__")).entries("Attributes", "Args")
    return said


def _outcomes(doc: Docstring) -> Iterator[str]:
    for title in ("Returns", "Yields"):
        if title in doc.sections:
            yield f"**{title}:** {' '.join(doc.sections[title].split())}"
    raised = doc.entries("Raises").items()
    yield from _listed("Raises", [f"- {_mention(name)}: {text}" for name, text in raised])


def _mention(name: str) -> str:
    return link(heading(name)) if name in EXPORTS else f"`{name}`"


def _listed(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield f"**{title}:**\n\n" + "\n".join(lines)


def _fenced(signature: str) -> str:
    """`py` and not `python`, which marks the blocks that the tests run."""
    return f"```py\n{signature}\n```"
