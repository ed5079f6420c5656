"""Reads the files that `--attach` names."""

import mimetypes
from collections.abc import Iterable
from pathlib import Path

from wakeline.kernel.admission.checks import invalid
from wakeline.kernel.types import files
from wakeline.kernel.types.errors import Refused
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import File, Image, Media
from wakeline.workers.common import settings

# Python's own table lacks some of these, and a slim container has no other.
_TYPES = {ending: kind for kind, ending in files.DOCUMENT_EXTENSIONS.items()} | {".webp": "image/webp"}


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
        blocks.append(_block(Path(path), data))
    return blocks


def _block(path: Path, data: bytes) -> Media:
    guess, compression = mimetypes.guess_type(path.absolute())
    kind = _TYPES.get(path.suffix.lower()) or (None if compression else guess)
    if kind in files.IMAGE_TYPES:
        return Image(data, kind)
    as_text = File(data, "text/plain", storable_text(path.name))
    # Source code and logs often have no type, a wrong one, or no extension.
    if not files.is_document(kind):
        if data.startswith(b"%PDF-"):
            kind = files.PDF
        elif b"\0" not in data and files.text_in(as_text):
            return as_text
    return as_text.replace(media_type=kind or "application/octet-stream")
