"""Reads the files that `--attach` names."""

from collections.abc import Iterable
from pathlib import Path

from wakeline.client.attachments import block_for
from wakeline.kernel.admission.checks import invalid
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.messages import Media
from wakeline.workers.common import settings


def attachments_from(paths: Iterable[str]) -> list[Media]:
    room = most = settings.limits_from(None).max_prompt_bytes
    blocks = []
    for path in paths:
        try:
            with Path(path).open("rb") as opened:
                data = opened.read(room + 1)
        except OSError as error:
            raise invalid(f"--attach cannot read {path!r}: {error.strerror}. Give a file's path.") from None
        if not data:
            raise invalid(f"--attach {path!r} is empty. Give a file with content.")
        if (room := room - len(data)) < 0:
            message = f"With --attach {path!r} the prompt is over the limit of {most:,} bytes"
            raise Refused("limit", f"{message} (max_prompt_bytes). Send less, or raise the limit.")
        blocks.append(block_for(Path(path), data))
    return blocks
