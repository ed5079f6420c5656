"""The result of an MCP call, as blocks for the model."""

import base64
import json

from mcp import types

from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Content, Image, Text
from wakeline.workers.tools.mcp.binary_data import base64_in, without
from wakeline.workers.tools.mcp.redaction import Redactor
from wakeline.workers.tools.mcp.structured import Shown

# What both OpenAI and Anthropic accept.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def blocks_of(result: types.CallToolResult, redactor: Redactor) -> list[Content] | None:
    """Raises ToolError if the server says that the call failed."""
    parts = _parts(result, redactor)
    if result.is_error:
        said = "\n".join(part for part in parts if isinstance(part, str)).strip()
        raise ToolError(redactor.error(said) or "The tool failed, and its server did not say why.")
    return [Text(redactor.content(part)) if isinstance(part, str) else part for part in parts if part] or None


def _parts(result: types.CallToolResult, redactor: Redactor) -> list[str | Image]:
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


def _part(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, "Data")
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[Resource {resource.uri}]\n{resource.text}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return _binary(blob.blob, blob.mime_type, f"Resource {blob.uri}")
        case types.ResourceLink():
            return f"[Link to the resource {block.name}: {block.uri}] {block.description or ''}".rstrip()
    return "[Content of an unknown kind is left out.]"


def _binary(encoded: str, media_type: str | None, what: str) -> str | Image:
    media_type = (media_type or "unknown").lower()
    if media_type not in _IMAGE_TYPES:
        return f"[{what} of type {media_type} is left out: it cannot be shown.]"
    try:
        return Image(data=base64.b64decode(encoded), media_type=media_type)
    except ValueError:
        return "[An image is left out: its data is damaged.]"
