"""Taking large content out of a commit changes nothing that a reader gets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeline import File, Image, Limits, Text, ToolUse
from wakeline.kernel.log.commits import Position, files_of, seal, unseal, with_files_apart
from wakeline.kernel.log.events import AssistantMessage, RunSucceeded, ToolExecuted, UserMessage
from wakeline.kernel.log.stored_files import LARGE_BYTES, name_of
from wakeline.kernel.run.long_results import part_of, shortened
from wakeline.kernel.run.result_size import cut

LONG = 'é"\n' * LARGE_BYTES
LOOKS_STORED = {"type": "text", "text": LONG, "stored": True, "content": [{"type": "text", "text": LONG}]}


def events_in(sealed):
    return unseal("s", sealed)[:-1]


def test_blocks_come_back_and_users_own_json_is_left_alone():
    blocks = (
        Text(LONG),
        Image(b"\xff" * LARGE_BYTES, "image/png"),
        File(LONG.encode(), "text/plain", "a"),
        Text("a"),
    )
    events = [
        UserMessage(blocks=blocks, context={"files": {"a": 1}, "blocks": [LOOKS_STORED], "big": 2**70}),
        ToolExecuted(call="c", tool="t", outcome="ok", content=(Text(name_of(LONG.encode())), Text(LONG))),
    ]
    whole = seal(events, Position(), 1)
    apart = with_files_apart(whole)

    assert files_of(apart) == {name_of(each): len(each) for each in (LONG.encode(), blocks[1].data)}
    assert events_in(apart) == events_in(whole)
    assert events_in(apart.replace(files=None))[0].context == events[0].context


def test_replies_and_outcomes_stay_in_the_commit():
    reply = AssistantMessage(blocks=(Text(LONG), ToolUse("t", LOOKS_STORED)), stop_reason="stop")
    whole = seal([reply, RunSucceeded(text="other " + LONG)], Position(), 1)
    assert with_files_apart(whole) == whole
    assert files_of(whole) == {}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text('a"\n\x01é😀', min_size=1, max_size=20), st.integers(300, 900), st.integers(1, 2000))
def test_parts_fit_the_limit_and_make_up_the_whole(piece, limit_bytes, length):
    text = piece * (1000 // len(piece))
    shown, files = shortened((Text(text),), Limits(max_tool_result_bytes=limit_bytes))
    [whole], read = files.values(), ""
    assert cut(shown, limit_bytes) is shown
    while len(read) < len(text):
        part = (Text(part_of(whole, len(read.encode()), length, limit_bytes)),)
        assert cut(part, limit_bytes) is part
        read += part[0].text.rpartition("\n[That")[0]
    assert read == text


@pytest.mark.parametrize("offset", [4, 5, 7])
def test_an_offset_within_a_character_reads_that_character(offset):
    assert part_of("😀😁😂".encode(), offset, 1, 1000) == "😁\n[That was from offset 4 to 8, of 12 bytes.]"


def test_a_long_result_keeps_its_order_and_shows_little():
    first, second = (Image(bytes([each]) * 900_000, "image/png") for each in (1, 2))
    table, film = File(b"a,b\n" * 300_000, "text/csv", "t.csv"), File(bytes(65 << 20), "video/mp4", "film")
    shown, files = shortened(
        (Text("One:"), first, Text("Two:"), second, table, film, Text(LONG * 9)), Limits()
    )

    assert shown[:4] == (Text("One:"), first, Text("Two:"), second)
    assert 15_000 < len(shown[4].text.encode()) <= 20_000
    assert "'t.csv'" in shown[5].text and "`read_long_result` reads it" in shown[5].text
    assert "'film'" in shown[6].text and "left out" in shown[6].text
    assert list(files.values()) == [table.data, f"One:Two:{LONG * 9}".encode()]
