"""Makes blocks of the images and files that a chat client attaches."""

from mimetypes import guess_type

import msgspec

from wakeline.kernel.types import files
from wakeline.kernel.types.messages import File, Image, Media


def attachment(url: str, media_type: str | None = None, name: str = "", *, is_image: bool) -> Media:
    """`url` is a link, or a `data:` URL in base64. Raises ValueError.

    A link to a file with no `media_type` has that of its extension, or else is a PDF.
    """
    header, is_inline, data = url.partition(";base64,")
    fields = {"media_type": media_type, "url": url}
    if is_inline and header.startswith("data:"):
        fields = {"media_type": header.removeprefix("data:") or media_type, "data": data}
    elif url.startswith("data:"):
        raise ValueError("a `data:` URL must be in base64")
    try:
        if is_image:
            return msgspec.convert(fields, Image)
        kind = fields["media_type"] or guess_type(url.partition("?")[0])[0] or files.PDF
        return msgspec.convert(fields | {"media_type": kind, "name": name}, File)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
