"""The result of an MCP call, as blocks for the model."""

import base64
import json
from urllib.parse import unquote

from mcp import types

from wakeline.kernel.types import files
from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Content, File, Image, Media, Text
from wakeline.workers.tools.mcp.binary_data import base64_in, without
from wakeline.workers.tools.mcp.redaction import Redactor
from wakeline.workers.tools.mcp.structured import Shown


def blocks_of(result: types.CallToolResult, redactor: Redactor) -> list[Content] | None:
    """Raises ToolError if the server says that the call failed."""
    parts = _parts(result, redactor)
    if result.is_error:
        said = "\n".join(part for part in parts if isinstance(part, str)).strip()
        raise ToolError(redactor.error(said) or "The tool failed, and its server did not say why.")
    return [_redacted(part, redactor) for part in parts if part] or None


def _redacted(part: str | Media, redactor: Redactor) -> Content:
    if isinstance(part, str):
        return Text(redactor.content(part))
    return part.replace(name=redactor.content(part.name)) if isinstance(part, File) else part


def _parts(result: types.CallToolResult, redactor: Redactor) -> list[str | Media]:
    parts = [_part(block) for block in result.content]
    if (structured := result.structured_content) is None:
        return parts
    shown = Shown(result.content)
    if not shown.repeats(structured):
        added = redactor.content(shown.without_repeats(structured))
        parts.append(json.dumps(added, ensure_ascii=False, separators=(",", ":")))
    if binary := set(base64_in(structured)):
        return [without(binary, part) if isinstance(part, str) else part for part in parts]
    return parts


def _part(block: types.ContentBlock) -> str | Media:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, "Data")
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            if files.is_document(blob.mime_type):
                return _document(blob)
            return _binary(blob.blob, blob.mime_type, f"Resource {blob.uri}")
        case types.ResourceLink():
            return f"[Link to the resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
    return "[Content of an unknown kind is left out.]"


def _document(blob: types.BlobResourceContents) -> str | File:
    name = unquote(str(blob.uri).partition("?")[0].rpartition("/")[2])
    try:
        file = File(base64.b64decode(blob.blob), blob.mime_type or "", name)
    except ValueError:
        return f"[Resource {blob.uri} is left out: its data is damaged.]"
    if not files.is_text(file.media_type):
        return file
    # As a string it passes the redactor, like any other text.
    return f"[Resource {blob.uri}]\n{files.text_in(file) or '[It is left out: it is not in UTF-8.]'}"


def _binary(encoded: str, media_type: str | None, what: str) -> str | Media:
    media_type = (media_type or "unknown").lower()
    if media_type not in files.IMAGE_TYPES:
        return f"[{what} of type {media_type} is left out: it cannot be shown.]"
    try:
        return Image(data=base64.b64decode(encoded), media_type=media_type)
    except ValueError:
        return "[An image is left out: its data is damaged.]"
