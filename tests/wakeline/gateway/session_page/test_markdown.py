import random

import pytest

from wakeline.gateway.session_page import markdown
from wakeline.gateway.session_page.markdown import Element, GrowingText, blocks_of

PARTS = (
    *("# Title", "Title\n===", "One *two*\nthree", "1. a\n\n2. b", "- a\n  - b", "> said\nlazily", "---"),
    *("```py\na = 1\n\nb = 2\n```", "| a | b |\n|--|--:|\n| 1 | 2 |", "    indented", "a\u2028b", "שלום"),
)


def text_in(node):
    return node if isinstance(node, str) else "".join(map(text_in, node.children))


@pytest.mark.parametrize("seed", range(40))
def test_a_text_in_pieces_gives_the_blocks_of_the_whole(seed, monkeypatch):
    monkeypatch.setattr(markdown, "_GROWTH", 10**6)
    chance = random.Random(seed)
    text = "\n\n".join(chance.choices(PARTS, k=12)).replace("\n", chance.choice(["\n", "\r\n", "\r"]))
    growing, blocks, at = GrowingText(), [], 0
    while at < len(text):
        growth = growing.add(text[at : (at := at + chance.randint(1, 9))])
        blocks[growth.first :] = growth.blocks

    assert blocks == blocks_of(text)


@pytest.mark.parametrize("line", ["word ", "- item\n", "A paragraph.\n\n"])
def test_the_text_that_is_parsed_grows_no_faster_than_the_reply(line, monkeypatch):
    parsed, real = [], markdown._parsed
    monkeypatch.setattr(markdown, "_parsed", lambda text: parsed.append(len(text)) or real(text))
    growing, blocks, rest = GrowingText(), [], ""
    for _ in range(500):
        growth = growing.add(line)
        rest = rest + growth.rest if growth.blocks is None else ""
        blocks[growth.first :] = blocks[growth.first :] if growth.blocks is None else growth.blocks

    assert sum(parsed) < 25 * 500 * len(line)
    assert ("".join(map(text_in, blocks)) + rest).count(line.strip("- \n")) == 500


@pytest.mark.parametrize("text", ["> " * 500 + "deep", "*a " * 500 + "b* " * 500, "long " * 50_000])
def test_what_is_too_deep_or_too_long_is_shown_whole_as_it_was_written(text):
    assert blocks_of(text) == [Element("plain", [text])]


def test_markup_and_scripts_stay_text():
    text = '<img src="/planted"> [a](javascript:alert(1)) <script>'

    assert blocks_of(text) == [Element("p", [text])]
