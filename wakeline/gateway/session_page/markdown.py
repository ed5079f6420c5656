"""Parses Markdown into trees of plain values. The page makes elements of them, and so parses no markup."""

import itertools
import re
from typing import TypeAlias

import msgspec
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

MAX_CHARACTERS = 200_000
"""A longer text is shown as it was written."""
_MAX_DEPTH = 40
_GROWTH = 20
"""A block that is still being written is parsed again once it has grown by one part in this many."""

_parser = MarkdownIt("js-default", {"breaks": True})
_LINE_END = re.compile(r"\r\n?|\n")


class Element(msgspec.Struct, array_like=True, omit_defaults=True):
    """`detail` is a link's or an image's URL, a code block's language, a list's start or a cell's side."""

    tag: str
    children: "list[Node]"
    detail: str = ""


Node: TypeAlias = Element | str


def blocks_of(text: str) -> list[Element]:
    return [block for block, _ in _parsed(text)]


class Growth(msgspec.Struct):
    """`blocks` replace those from `first` on. `rest` is not parsed yet, and goes after the last."""

    first: int
    blocks: list[Element] | None = None
    rest: str = ""


class GrowingText:
    """A reply as it is written. The work for all its pieces grows no faster than its length."""

    def __init__(self) -> None:
        self._settled, self._open, self._unparsed = 0, list[str](), 0
        self._length = 0

    def add(self, piece: str) -> Growth:
        self._open.append(piece)
        self._length += len(piece)
        self._unparsed += len(piece)
        if self._unparsed * _GROWTH < self._length:
            return Growth(self._settled, rest=piece)
        text, first = "".join(self._open), self._settled
        found = _parsed(text)
        # What follows may still join the last block to the one before it, as in a list with empty lines.
        if len(found) > 2:
            ends = itertools.islice(_LINE_END.finditer(text), found[-2][1] - 1, None)
            text, self._settled = text[next(ends).end() :], first + len(found) - 2
        self._open, self._length, self._unparsed = [text], len(text), 0
        return Growth(first, [block for block, _ in found])


def _parsed(text: str) -> list[tuple[Element, int]]:
    """Each block, with the number of lines before it."""
    tokens = _parser.parse(text) if len(text) <= MAX_CHARACTERS else None
    # The parser drops what nests too deep for it, and the tree is built by recursion.
    if tokens is None or any(
        each.level > _MAX_DEPTH for token in tokens for each in (token, *(token.children or ()))
    ):
        return [(Element("plain", [text]), 0)]
    return [(_element(each), each.map[0] if each.map else 0) for each in SyntaxTreeNode(tokens).children]


def _element(node: SyntaxTreeNode) -> Element:
    match node.type:
        case "fence" | "code_block":
            return Element("pre", [node.content.removesuffix("\n")], node.info.strip().partition(" ")[0])
        case "code_inline":
            return Element("code", [node.content])
        case "th" | "td":
            side = str(node.attrs.get("style", "")).removeprefix("text-align:")
            return Element(node.tag, _children(node), side)
    detail = next((node.attrs[name] for name in ("href", "src", "start") if name in node.attrs), "")
    return Element(node.tag, _children(node), str(detail))


def _children(parent: SyntaxTreeNode) -> list[Node]:
    found: list[Node] = []
    for node in parent.children:
        if node.type in ("text", "text_special"):
            found.append(node.content)
        elif node.type == "inline" or node.hidden:
            found += _children(node)
        else:
            found.append(_element(node))
    return found
