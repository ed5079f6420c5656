"""Makes a block of a file that a person attaches, by its name and its content."""

import mimetypes
from pathlib import Path

from wakeline.kernel.types import files
from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import File, Image, Media

# Python's own table lacks some of these, and a slim container has no other.
_TYPES = {ending: kind for kind, ending in files.DOCUMENT_EXTENSIONS.items()} | {".webp": "image/webp"}


def block_for(path: Path, data: bytes) -> Media:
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
