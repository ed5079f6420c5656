"""Token counts guessed from sizes, for where no provider has given one."""

from collections.abc import Iterable

import msgspec

from wakeline.kernel.types.messages import Block, Image, Message, Text, Thinking, ToolResult, ToolUse
from wakeline.kernel.types.request import ModelRequest

BYTES_PER_TOKEN = 4
_TOKENS_PER_IMAGE = 1000
_TOKENS_PER_MESSAGE = 4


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
        else:
            count += _TOKENS_PER_IMAGE if type(block) is Image else json_tokens(block)
    return count
