"""Redacts the secrets that an MCP server was given from its output.

Nothing tells which of a command's arguments are secret. Hiding them all suits a log or an error, but would
garble results (think of `MODE=production`), so a result loses only the values that are named as credentials.
"""

import os
import re
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import unquote, unquote_plus

from wakeline.workers.models.http.redaction import DISTINCTIVE_CHARS, Secrets

_CREDENTIAL = re.compile(r"auth|bearer|cookie|credential|key|pass|secret|token", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s/:@]*:([^\s/]+)@")
_URL_PARAMETER = re.compile(r"[?&]([^\s=&#?]+)=([^\s&#]+)")


class Redactor:
    def __init__(self, named: Sequence[tuple[str, str]]) -> None:
        """`named` has each value with the name of its header, variable or flag, or with an empty one."""
        # The model needs the paths that a server works in. Unlike `Path.exists`, this takes any string.
        named = [(name, value) for name, value in named if not os.path.exists(value)]  # noqa: PTH110
        in_urls = [pair for _, value in named for pair in _URL_PARAMETER.findall(value)]
        named += [*in_urls, *((name, unquote_plus(value)) for name, value in in_urls)]
        passwords = [found for _, value in named for found in _URL_PASSWORD.findall(value)]
        passwords += map(unquote, passwords.copy())
        everything = [*passwords, *(value for _, value in named)]
        credentials = [*passwords, *(value for name, value in named if _CREDENTIAL.search(name))]
        self._secrets = Secrets(everything)
        self._everything, self._credentials = _forms(everything), _forms(credentials)

    def line(self, text: str) -> str:
        """One short line, for a log or a message."""
        return self._secrets.hide(text)

    def error(self, text: str) -> str:
        return _without(self._everything, text)

    def content(self, value: Any) -> Any:
        """A copy of a string or a tree of JSON values."""
        if isinstance(value, dict):
            return {self.content(key): self.content(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.content(item) for item in value]
        return _without(self._credentials, value) if isinstance(value, str) else value


def _forms(values: Iterable[str]) -> list[str]:
    """The strings to hide, longest first. The token of "Bearer TOKEN" may be echoed alone."""
    forms = {form for value in values for form in (value, re.sub(r"^\w+ (?=\S+$)", "", value))}
    return sorted((form for form in forms if len(form) >= DISTINCTIVE_CHARS), key=lambda s: (-len(s), s))


def _without(secrets: list[str], text: str) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]")
    return text
