"""The result of an MCP call, as blocks for the model."""

import base64
import json

from mcp import types

from wakeline.kernel.types.errors import ToolError
from wakeline.kernel.types.messages import Content, Image, Text
from wakeline.workers.tools.mcp.redaction import Redactor

# What both OpenAI and Anthropic accept.
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")


def blocks_of(result: types.CallToolResult, redactor: Redactor) -> list[Content] | None:
    """Raises ToolError if the server says that the call failed."""
    parts = [_part(block) for block in result.content]
    if _adds_to_text(result):
        parts.append(
            json.dumps(redactor.content(result.structured_content), ensure_ascii=False, separators=(",", ":"))
        )
    if result.is_error:
        said = "\n".join(part for part in parts if isinstance(part, str)).strip()
        raise ToolError(redactor.error(said) or "The tool failed, and its server did not say why.")
    return [Text(redactor.content(part)) if isinstance(part, str) else part for part in parts if part] or None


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


def _adds_to_text(result: types.CallToolResult) -> bool:
    """Whether to show the structured result too. Most servers repeat it as text, but some only summarise."""
    structured = result.structured_content
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text]
    if structured is None or not texts:
        return structured is not None
    # This is how the SDK's servers wrap a value that is not an object.
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    return not is_wrapped and not any(_parsed(text) == structured for text in texts)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
