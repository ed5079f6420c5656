"""`MCP`, which names a server among an agent's tools."""

import asyncio
import math
import os
import re
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from itertools import chain
from typing import get_args

from wakeline.kernel.types.definition import EffectClass, ToolSpec
from wakeline.kernel.types.errors import SetupError
from wakeline.workers.common.credentials import Headers, check_function
from wakeline.workers.tools.mcp.address import parse_address
from wakeline.workers.tools.mcp.tool_list import ListedTool, description_and_schema, names_for_models
from wakeline.workers.tools.options import check_timeout
from wakeline.workers.tools.sources import SchemaTool, ToolSource

_PREFIX = re.compile(r"([A-Za-z_][A-Za-z0-9_-]{0,31})?")
_MAX_NAMES_SHOWN = 50


class MCP(ToolSource):
    """The tools of an MCP server, for an agent's `tools`. Workers need the extra `mcp`.

    A worker lists the tools when it starts, and they become part of the agent's version. It stops with a
    `SetupError` if the server is down, takes over 30 s to greet or to list, or has over 2,000 tools or 200
    pages. A tool name that providers refuse gets a legal one that ends in a hash, which hooks and events use.
    Arguments are checked against the tool's schema before they are sent.

    A call that times out or is cancelled tells the server to stop. If the server then answers nothing for
    `timeout` seconds, and at least 30, it is connected or started anew. A stopping worker closes a command's
    input, and 2 s later sends its process group SIGTERM and then SIGKILL.

    Logs and errors hide the values of `headers` and `env`, all of the URL but its host, and the command's
    arguments except existing paths. Results and the tool list hide passwords in URLs, and values whose name
    contains `auth`, `bearer`, `cookie`, `credential`, `key`, `pass`, `secret` or `token`. In a result, a
    value of under 8 characters is not hidden. The SDK's log records below `WARNING` are dropped, and a
    command's stderr is logged at `INFO`.

    Args:
        server: An `http://` or `https://` URL, or a command as a list or a string. No shell runs it.
        headers: For a URL, the headers of each request, or a function of the `ToolContext` that gives them
            for each call. Calls share a connection only if their headers match, and up to 64 idle ones are
            kept. For the tool list, which all tenants share, the function gets an empty `session` and no
            `tenant`, and may return nothing.
        env: For a command, its variables. From the worker it inherits only `HOME`, `LOGNAME`, `PATH`,
            `SHELL`, `TERM` and `USER`.
        effects: The effect of each tool, by the server's own name for it. The others are `write`.
        tools: The only tools to offer, by the server's own names or by case-sensitive `fnmatch` patterns. The
            others cannot be called, even by a run on an older version of the agent.
        exclude: Tools to leave out, in the same form. It wins over `tools`.
        prefix: Put before each tool's name. With `"notes"`, the model sees `search` as `notes_search`.
        timeout: The seconds that one call may take.
    """

    def __init__(
        self,
        server: str | Sequence[str | os.PathLike[str]],
        /,
        *,
        headers: Headers | None = None,
        env: Mapping[str, str] | None = None,
        effects: Mapping[str, EffectClass] | None = None,
        tools: Collection[str] | None = None,
        exclude: Collection[str] = (),
        prefix: str = "",
        timeout: float = 120,
    ) -> None:
        check_function("headers", headers)
        self._address = parse_address(server, headers, env)
        self._server, self._headers = server, headers
        self._only = () if tools is None else _checked_names("tools", tools)
        self._excluded = _checked_names("exclude", exclude) if exclude else ()
        self._effects = _checked_effects({} if effects is None else effects)
        if not isinstance(prefix, str) or not _PREFIX.fullmatch(prefix):
            raise SetupError(
                f"{prefix!r} cannot be the `prefix` of an MCP server's tools. "
                "Use up to 32 ASCII letters, digits, `_` and `-`, starting with a letter."
            )
        self._prefix = f"{prefix}_" if prefix[-1:].isalnum() else prefix
        check_timeout("`MCP`", timeout)
        self._timeout = timeout

    def __repr__(self) -> str:
        return f"<MCP {self._address.label}>"

    @asynccontextmanager
    async def _connect(self) -> AsyncIterator[Sequence[SchemaTool]]:
        await _import_sdk()
        from wakeline.workers.tools.mcp.server import Server
        from wakeline.workers.tools.mcp.server_pool import ServerPool

        server = (
            ServerPool(
                lambda headers: parse_address(self._server, headers, None), self._headers, self._timeout
            )
            if callable(self._headers)
            else Server(self._address, self._timeout)
        )
        async with aclosing(server):
            listed = await server.list_tools()
            names = names_for_models(listed.keys(), self._prefix)
            specs = {own: self._spec(names[own], listed[own]) for own in self._offered(names)}
            yield [
                SchemaTool(spec, partial(server.call, own, spec.effect == "write"))
                for own, spec in specs.items()
            ]

    def _spec(self, name: str, tool: ListedTool) -> ToolSpec:
        description, schema = description_and_schema(tool, self._address)
        return ToolSpec(
            name,
            description,
            schema,
            effect=self._effects.get(tool.name, "write"),
            timeout_ms=math.ceil(self._timeout * 1000),
        )

    def _offered(self, known: Collection[str]) -> list[str]:
        """Filter the server's names. A name that matches none is refused: a typo could expose a tool."""
        only, excluded = _matches(self._only, known), _matches(self._excluded, known)
        effects = {name: name in known for name in self._effects}
        for argument, matches in (("effects", effects), ("tools", only), ("exclude", excluded)):
            if missing := sorted(name for name, found in matches.items() if not found):
                has = ", ".join(repr(name[:80]) for name in sorted(known)[:_MAX_NAMES_SHOWN]) or "none"
                raise SetupError(
                    f"`{argument}` names {', '.join(map(repr, missing))}, which the MCP server "
                    f"{self._address.label} does not have. Use the server's own names, with no prefix. "
                    f"It has {has}{' and more' if len(known) > _MAX_NAMES_SHOWN else ''}."
                )
        offered = set(chain(*only.values()) if only else known).difference(*excluded.values())
        if known and not offered:
            raise SetupError(f"`exclude` leaves no tool of the MCP server {self._address.label}.")
        return sorted(offered)


def _matches(patterns: Collection[str], names: Collection[str]) -> dict[str, list[str]]:
    return {
        pattern: [pattern] if pattern in names else [name for name in names if fnmatchcase(name, pattern)]
        for pattern in patterns
    }


def _checked_names(argument: str, names: Collection[str]) -> frozenset[str]:
    is_list = isinstance(names, Collection) and not isinstance(names, str | Mapping)
    if not (is_list and names and all(isinstance(each, str) for each in names)):
        raise SetupError(
            f"`{argument}` takes the names of one or more of the server's tools, "
            f'as in `{argument}=["search", "read_*"]`.'
        )
    return frozenset(names)


async def _import_sdk() -> None:
    try:
        # The import takes a second or more, and must not block other workers on this event loop.
        await asyncio.to_thread(import_module, "wakeline.workers.tools.mcp.server")
    except ImportError as error:
        raise SetupError(
            "Tools from MCP servers need version 2 of the `mcp` package. "
            "Install it with `pip install 'wakeline[mcp]'`."
        ) from error


def _checked_effects(effects: Mapping[str, EffectClass]) -> dict[str, EffectClass]:
    if not isinstance(effects, Mapping) or not all(
        isinstance(name, str) and effect in get_args(EffectClass) for name, effect in effects.items()
    ):
        raise SetupError('`effects` maps the names of tools to "read", "idempotent" or "write".')
    return dict(effects)
