"""What a file's media type says about it, and how to name it in a line of text."""

import base64
from email.message import EmailMessage

from wakeline.kernel.types.json_values import storable_text
from wakeline.kernel.types.messages import File, Image, Media

PDF = "application/pdf"
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
"""What both OpenAI and Anthropic accept."""
DOCUMENT_EXTENSIONS = {
    PDF: ".pdf",
    "application/msword": ".doc",
    "application/rtf": ".rtf",
    "application/vnd.ms-excel": ".xls",
    "application/vnd.ms-powerpoint": ".ppt",
    "application/vnd.oasis.opendocument.text": ".odt",
    "application/vnd.openxmlformats-officedocument.presentationml.presentation": ".pptx",
    "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet": ".xlsx",
    "application/vnd.openxmlformats-officedocument.wordprocessingml.document": ".docx",
}
MAX_LABEL = 255
_TEXT_ENDINGS = ("/json", "+json", "/x-ndjson", "/xml", "+xml", "/yaml", "/x-yaml", "/toml", "/javascript")


def bare(media_type: str | None) -> str:
    """The type in lower case, without its parameters."""
    return (media_type or "").partition(";")[0].strip().lower()


def is_text(media_type: str | None) -> bool:
    return (kind := bare(media_type)).startswith("text/") or kind.endswith(_TEXT_ENDINGS)


def may_be_image(media_type: str | None) -> bool:
    """Servers and programs often label a picture loosely."""
    kind = bare(media_type)
    return kind.startswith("image/") or kind.endswith("/octet-stream") or "/" not in kind


def is_document(media_type: str | None) -> bool:
    return is_text(media_type) or bare(media_type) in DOCUMENT_EXTENSIONS


def text_in(file: File) -> str | None:
    """The content of a text file. None for a link, another type, or bytes that are not in its charset."""
    if not (file.data and is_text(file.media_type)):
        return None
    header = EmailMessage()
    try:
        header["content-type"] = file.media_type[:MAX_LABEL]
        return storable_text(file.data.decode(header.get_content_charset("utf-8-sig")))
    except (ValueError, LookupError):
        return None


def label(file: File) -> str:
    """One line, whatever the name holds."""
    name = f" {file.name[:MAX_LABEL]!r}" if file.name else ""
    where = f"{len(file.data):,} bytes" if file.data else repr((file.url or "")[:2048])
    return f"file{name} ({repr(file.media_type[:MAX_LABEL])[1:-1]}, {where})"


def media_at(url: str, media_type: str | None = None, name: str = "") -> Media:
    """The block for a link or a `data:` URL: an image, unless its type says otherwise. Raises ValueError."""
    header, is_inline, encoded = url.partition(";base64,")
    data, link = None, url or None
    if is_inline and header.startswith("data:"):
        data, link, media_type = base64.b64decode(encoded), None, header.removeprefix("data:")
    if not media_type or bare(media_type).startswith("image/"):
        return Image(data, media_type, link)
    return File(data, media_type, name, link)
