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


COSTLY = {
    "deep quotes": "> " * 500 + "deep",
    "deep emphasis": "*a " * 500 + "b* " * 500,
    "long": "long " * 50_000,
    "cells that are left out": "|a" * 250 + "\n" + "|-" * 250 + "\n" + "x\n" * 250,
    "a long URL used often": f"[a]: http://{'a' * 2000}\n\n" + "[a] " * 500,
    "open images": "![" * 500,
    "lazy lines": "> " * 30 + "a\n" * 500,
}


@pytest.mark.parametrize("text", COSTLY.values(), ids=COSTLY)
def test_what_would_cost_far_more_than_an_answer_is_shown_whole_as_it_was_written(text):
    assert blocks_of(text) == [Element("plain", [text])]


@pytest.mark.parametrize(
    "text",
    ["a", "-", "[0, 1) " * 8, "[a][1]\n\n[1]: /שלום", "|a|b|c|\n|-|-|-|\n" + "|1||[a](b)|\n" * 300, *PARTS],
    ids=lambda text: text[:10],
)
def test_a_dense_answer_is_still_parsed(text):
    assert blocks_of(text)[0].tag != "plain"


def test_markup_and_scripts_stay_text():
    text = '<img src="/planted"> [a](javascript:alert(1)) <script>'

    assert blocks_of(text) == [Element("p", [text])]
