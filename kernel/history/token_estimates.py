"""Token counts guessed from sizes, for where no provider has given one."""

import re
from collections.abc import Iterable

import msgspec

from wakeline.kernel.types import files
from wakeline.kernel.types.messages import Block, File, Image, Message, Text, Thinking, ToolResult, ToolUse
from wakeline.kernel.types.request import ModelRequest

BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1000
_TOKENS_PER_MESSAGE = 4
_TOKENS_PER_PAGE = 2000
_BYTES_PER_PAGE = 100_000
_PDF_PAGE = re.compile(rb"/Type\s{0,8}/Page\b")


def text_tokens(text: str) -> int:
    return -(-(len(text) if text.isascii() else len(text.encode())) // BYTES_PER_TOKEN)


def json_tokens(value: object) -> int:
    return -(-len(msgspec.json.encode(value)) // BYTES_PER_TOKEN)


def overhead_tokens(request: ModelRequest) -> int:
    """The tokens of a request's instructions and tools."""
    tools = (json_tokens((tool.name, tool.description, tool.parameters)) for tool in request.tools)
    return text_tokens(request.instructions) + sum(tools)


def message_tokens(message: Message) -> int:
    return _TOKENS_PER_MESSAGE + block_tokens(message.blocks)


def block_tokens(blocks: Iterable[Block]) -> int:
    count = 0
    for block in blocks:
        if type(block) is Text or type(block) is Thinking:
            count += text_tokens(block.text)
        elif type(block) is ToolResult:
            count += block_tokens(block.content)
        elif type(block) is ToolUse:
            count += json_tokens((block.tool, block.unparsed or block.arguments))
        elif type(block) is File:
            count += _file_tokens(block)
        else:
            count += _TOKENS_PER_IMAGE if type(block) is Image else json_tokens(block)
    return count


def _file_tokens(file: File) -> int:
    """Providers charge for a document by the page. Where its pages are compressed, its size stands in."""
    data = file.data or b""
    if data and files.is_text(file.media_type):
        return -(-len(data) // BYTES_PER_TOKEN)
    return _TOKENS_PER_PAGE * (len(_PDF_PAGE.findall(data)) or 1 + len(data) // _BYTES_PER_PAGE)
