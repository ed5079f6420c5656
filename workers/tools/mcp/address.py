"""Where an MCP server is. Any part but `label` may hold a secret, so no message quotes it."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePath
from typing import TypeAlias
from urllib.parse import unquote, urlsplit

from wakeline.kernel.types.errors import SetupError
from wakeline.workers.models.http.endpoint import HEADER_NAME, HEADER_VALUE, basic_header
from wakeline.workers.tools.mcp.redaction import Redactor

_HAS_SCHEME = re.compile(r"\s*[A-Za-z][\w+.-]*://")
_NOT_A_SERVER = (
    "`MCP` takes an http:// or https:// URL, such as http://localhost:8000/mcp, "
    'or a command, such as ["python", "server.py"].'
)


@dataclass(frozen=True)
class Url:
    label: str
    url: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    redactor: Redactor = field(repr=False)


@dataclass(frozen=True)
class Command:
    label: str
    words: list[str] = field(repr=False)
    env: dict[str, str] = field(repr=False)
    redactor: Redactor = field(repr=False)


Address: TypeAlias = Url | Command


def parse_address(server: object, headers: object, env: object) -> Address:
    if isinstance(server, str) and _HAS_SCHEME.match(server):
        if env:
            raise SetupError("`env` is for an MCP server that is a command. For a URL, use `headers`.")
        return _url(server.strip(), {} if callable(headers) else _strings(headers, "headers"))
    words = _words(server)
    if headers:
        raise SetupError("`headers` are for an MCP server with an http(s) URL. For a command, use `env`.")
    return _command(words, _strings(env, "env"))


def _url(text: str, headers: dict[str, str]) -> Url:
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SetupError(_NOT_A_SERVER)
    headers = {name.lower(): value.strip() for name, value in headers.items()}
    if not all(HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(headers[name]) for name in headers):
        raise SetupError("`headers` must have names that HTTP allows, and printable ASCII on one line.")
    user, password = unquote(url.username or ""), unquote(url.password or "")
    headers |= basic_header(user, password) | headers
    # Some hosted servers have the key as a path segment.
    unnamed = [text, user, url.query, *(step for step in url.path.split("/") if len(step) > len("mcp"))]
    named = [*headers.items(), *(("", value) for value in unnamed)]
    host = url.netloc.rpartition("@")[2]
    return Url(host, url._replace(netloc=host, fragment="").geturl(), headers, Redactor(named))


def _words(server: object) -> list[str]:
    try:
        given = shlex.split(server) if isinstance(server, str) else server
        words = [os.fsdecode(word) for word in given] if isinstance(given, Sequence) else []
    except (ValueError, TypeError):
        words = []
    if not words or not words[0] or any("\0" in word for word in words):
        raise SetupError(_NOT_A_SERVER)
    if re.match(r"\w+=", words[0]):
        raise SetupError("No shell runs the command of an MCP server. Give its variables in `env`.")
    return words


def _command(words: list[str], env: dict[str, str]) -> Command:
    if any(not name or "=" in name or "\0" in name + value for name, value in env.items()):
        raise SetupError("`env` holds a name or a value that an environment variable cannot have.")
    named = list(env.items())
    for before, word in pairwise(words):
        flag = before if before.startswith("-") else ""
        if pair := re.fullmatch(r"([\w-]+)(?:=|: )(.*)", word, re.DOTALL):
            named.append((flag + pair[1], pair[2]))
        if not word.startswith("--"):
            named.append((flag, word))
    # A whole command line in one item is a common slip, and its first word is all that is safe to show.
    program = PurePath(words[0] if os.path.exists(words[0]) else words[0].split(" ")[0]).name  # noqa: PTH110
    return Command(f"`{program}`", words, env, Redactor(named))


def _strings(given: object, argument: str) -> dict[str, str]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(s, str) for item in given.items() for s in item):
        raise SetupError(f"`{argument}` must map strings to strings. Is a variable that it reads not set?")
    return dict(given)
