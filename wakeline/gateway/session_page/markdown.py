"""Parses Markdown into trees of plain values. The page makes elements of them, and so parses no markup."""

import itertools
import re
from typing import TypeAlias

import msgspec
from markdown_it import MarkdownIt
from markdown_it.parser_inline import ParserInline
from markdown_it.rules_block import StateBlock
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

MAX_CHARACTERS = 200_000
"""A longer text is shown as it was written."""
_MAX_DEPTH = 40
_MAX_STEPS, _STEPS_A_CHARACTER = 100_000, 10
"""A step is a rule that is tried, or a token. A table of 2 kB can have 65,000 empty cells."""
_URL_GROWTH = 20
"""Each use of a reference repeats its URL. Together they may be this many times as long as the text."""
_GROWTH = 20
"""A block that is still being written is parsed again once it has grown by one part in this many."""

_LINE_END = re.compile(r"\r\n?|\n")


class _TooCostly(Exception):
    pass


def _count_step(state: StateBlock | StateInline, *_: object) -> bool:
    """A rule that matches nothing. The parser tries it first, at each line and at each mark in a line."""
    state.env["steps_left"] -= 1
    if state.env["steps_left"] < len(state.tokens):
        raise _TooCostly
    return False


class _InlineParser(ParserInline):
    def skipToken(self, state: StateInline) -> None:
        """Each open bracket looks ahead for its end through this, which tries no rule at a known place."""
        _count_step(state)
        super().skipToken(state)


_parser = MarkdownIt("js-default", {"breaks": True})
_parser.inline = _InlineParser()
_parser.block.ruler.before("table", "steps", _count_step, {"alt": ["paragraph", "reference", "blockquote"]})
_parser.inline.ruler.before("text", "steps", _count_step)


class Element(msgspec.Struct, array_like=True, omit_defaults=True):
    """`detail` is a link's or an image's URL, a code block's language, a list's start or a cell's side."""

    tag: str
    children: "list[Node]"
    detail: str = ""


Node: TypeAlias = Element | str


def blocks_of(text: str) -> list[Element]:
    return [block for block, _ in _parsed(text)]


class Growth(msgspec.Struct):
    """`blocks` replace those from `first` on. `rest` is not parsed yet, and goes after the last.

    `characters` is the length of the whole text so far.
    """

    characters: int
    first: int
    blocks: list[Element] | None = None
    rest: str = ""


class GrowingText:
    """A reply as it is written. The work for all its pieces grows no faster than its length."""

    def __init__(self) -> None:
        self._settled, self._open, self._unparsed = 0, list[str](), 0
        self._length, self._characters = 0, 0

    def add(self, piece: str) -> Growth:
        self._open.append(piece)
        self._length += len(piece)
        self._characters += len(piece)
        self._unparsed += len(piece)
        if self._unparsed * _GROWTH < self._length:
            return Growth(self._characters, self._settled, rest=piece)
        text, first = "".join(self._open), self._settled
        found = _parsed(text)
        # What follows may still join the last block to the one before it, as in a list with empty lines.
        if len(found) > 2:
            ends = itertools.islice(_LINE_END.finditer(text), found[-2][1] - 1, None)
            text, self._settled = text[next(ends).end() :], first + len(found) - 2
        self._open, self._length, self._unparsed = [text], len(text), 0
        return Growth(self._characters, first, [block for block, _ in found])


def _parsed(text: str) -> list[tuple[Element, int]]:
    """Each block, with the number of lines before it."""
    try:
        tokens = _tokens(text)
    except _TooCostly:
        return [(Element("plain", [text]), 0)]
    return [(_element(each), each.map[0] if each.map else 0) for each in SyntaxTreeNode(tokens).children]


def _tokens(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise _TooCostly
    blocks = _parser.parse(text, {"steps_left": min(_STEPS_A_CHARACTER * len(text), _MAX_STEPS)})
    tokens, url_characters = list(blocks), 0
    for token in tokens:
        tokens += token.children or ()
        url_characters += len(_detail(token))
        # The parser drops what nests too deep for it, and the tree is built by recursion.
        if token.level > _MAX_DEPTH or url_characters > _URL_GROWTH * len(text):
            raise _TooCostly
    return blocks


def _detail(node: Token | SyntaxTreeNode) -> str:
    return str(next((node.attrs[name] for name in ("href", "src", "start") if name in node.attrs), ""))


def _element(node: SyntaxTreeNode) -> Element:
    match node.type:
        case "fence" | "code_block":
            return Element("pre", [node.content.removesuffix("\n")], node.info.strip().partition(" ")[0])
        case "code_inline":
            return Element("code", [node.content])
        case "th" | "td":
            side = str(node.attrs.get("style", "")).removeprefix("text-align:")
            return Element(node.tag, _children(node), side)
    return Element(node.tag, _children(node), _detail(node))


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
