"""The commands that show messages in full: `transcript` and `request`."""

from collections.abc import Iterable
from typing import Annotated

import msgspec
from cyclopts import Parameter
from rich.console import Console
from rich.text import Text

from wakeline.admin.model_calls import ModelCall, read_model_call
from wakeline.cli.arguments.options import Json, Session
from wakeline.cli.arguments.target import READ_DEFAULTS, Target
from wakeline.cli.output import render, terminal
from wakeline.cli.output.terminal import print_indented
from wakeline.client.client import client_on
from wakeline.kernel.types import messages
from wakeline.kernel.types.messages import (
    Block,
    File,
    Image,
    JsonObject,
    Message,
    Thinking,
    ToolResult,
    ToolUse,
)

_ROLE_STYLES = {"user": "bold blue", "assistant": "bold green", "tool": "bold cyan"}


async def transcript(session: Session, /, *, json: Json = False, target: Target = READ_DEFAULTS) -> None:
    """Nothing is cut. `--json` prints `role`, `text`, `blocks`, `provider` and `incomplete`."""
    async with target.read() as connection:
        said = await client_on(connection).transcript(session)
    if json:
        for message in said:
            terminal.print_json(_message_row(message))
    elif said:
        _print_messages(terminal.stdout(), said)
    else:
        terminal.say(f"Session {session!r} has no messages yet.")


async def request(
    session: Session,
    seq: Annotated[int, Parameter(help="The seq of a reasoning_started event.")],
    /,
    *,
    json: Json = False,
    target: Target = READ_DEFAULTS,
) -> None:
    """The request is rebuilt from the log, with the hooks' edits, as it was before it was put in a provider's
    format. If SEQ is not that of a model call, the error lists those that are.

    `--json` prints `session`, `seq`, `agent`, `version`, `model`, `attempt`, `temperature`,
    `max_output_tokens`, `reasoning_effort`, `instructions`, `tools` and `messages`.
    """
    async with target.read() as connection:
        asked = await read_model_call(connection, session, seq)
    if json:
        terminal.print_json(
            msgspec.structs.asdict(asked) | {"messages": [*map(_message_row, asked.messages)]}
        )
    else:
        _print_request(terminal.stdout(), asked)


def _message_row(message: Message) -> JsonObject:
    return {"role": message.role, "text": message.text, **msgspec.structs.asdict(message)}


def _print_request(console: Console, asked: ModelCall) -> None:
    settings = {
        "agent version": asked.version,
        "attempt": asked.attempt,
        "temperature": asked.temperature,
        "max_output_tokens": asked.max_output_tokens,
        "reasoning_effort": asked.reasoning_effort,
    }
    console.print(Text("model", "bold"))
    print_indented(console, asked.model)
    print_indented(console, ", ".join(f"{k} {v}" for k, v in settings.items() if v is not None), "dim")
    if asked.instructions:
        console.print(Text("\ninstructions", "bold"))
        print_indented(console, asked.instructions)
    if asked.tools:
        console.print(Text("\ntools", "bold"))
    for tool in asked.tools:
        print_indented(console, f"{tool.name}: {tool.description}".removesuffix(": "))
        print_indented(console, render.json_text(tool.parameters), "dim", indent=4)
    console.print()
    _print_messages(console, asked.messages)


def _print_messages(console: Console, said: Iterable[Message]) -> None:
    tools: dict[str, str] = {}
    for number, message in enumerate(said):
        title = Text(("\n" if number else "") + message.role, _ROLE_STYLES[message.role])
        console.print(Text.assemble(title, (" (incomplete)" if message.incomplete else "", "yellow")))
        _print_blocks(console, message.blocks, tools)


def _print_blocks(console: Console, blocks: Iterable[Block], tools: dict[str, str], indent: int = 2) -> None:
    """`tools` collects the tool of each call, since a result names only its call."""
    for block in blocks:
        match block:
            case messages.Text():
                print_indented(console, block.text, indent=indent)
            case Image() | File():
                print_indented(console, render.image_text(block), "dim", indent)
            case Thinking():
                print_indented(console, f"[thinking] {block.text}", "dim italic")
            case ToolUse():
                tools[block.call] = block.tool
                print_indented(console, f"→ {render.call_text(block)}", "cyan")
            case ToolResult():
                title = f"← {terminal.one_line(tools.get(block.call, block.call))} ({block.outcome})"
                print_indented(console, title, render.OUTCOME_STYLES[block.outcome])
                _print_blocks(console, block.content, tools, indent + 2)
            case messages.Artifact():
                what = block.url or (
                    f"{len(block.data):,} bytes" if block.data else render.json_text(block.value)
                )
                print_indented(console, f"[artifact {block.name}] {what}", "dim")
            case _:
                print_indented(console, f"[native] {render.json_text(block.native)}", "dim")
