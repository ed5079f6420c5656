"""Keep keys out of messages. Providers echo them in errors, whole, cut short or partly starred."""

import re
from collections.abc import Iterable
from functools import cached_property

from wakeline.kernel.types.json_values import storable_text

MAX_MESSAGE_CHARS = 1000
# A shorter value, such as "1", also turns up inside other words, so it is hidden only where it stands alone.
DISTINCTIVE_CHARS = 8
SECRET_PREFIX_CHARS = 12
STARRED_KEY = r"(?<![\w*-])[\w-]*+\*{3,}+[\w-]*"


class Secrets:
    def __init__(self, values: Iterable[str]) -> None:
        self._values = {value for value in values if value}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        whole = self._values
        # The token of "Bearer TOKEN", or one cookie of several, may be echoed alone.
        parts = {part for value in whole for part in re.split(r"[\s;,=]+", value)}
        secrets = whole | {part for part in parts if len(part) >= DISTINCTIVE_CHARS}
        secrets |= {value.removeprefix("Bearer ") for value in whole}
        patterns = [_pattern(secret) for secret in sorted(secrets, key=len, reverse=True)]
        return re.compile("|".join([STARRED_KEY, *patterns]))

    def hide(self, message: str) -> str:
        """The message as one short, storable line. It is cut last, so that no cut splits a secret."""
        line = " ".join(self._pattern.sub("[hidden]", storable_text(message)).split())
        line = "".join(char for char in line[: MAX_MESSAGE_CHARS + 1] if char.isprintable())
        return line if len(line) <= MAX_MESSAGE_CHARS else line[:MAX_MESSAGE_CHARS] + "…"


def _pattern(secret: str) -> str:
    if len(secret) < DISTINCTIVE_CHARS:
        return rf"(?<!\w){re.escape(secret)}(?!\w)"
    return rf"{re.escape(secret)}|{re.escape(secret[:SECRET_PREFIX_CHARS])}[\w*-]*"
