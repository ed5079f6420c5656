import re

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from wakeline.kernel.run.result_size import cut
from wakeline.kernel.types.messages import Image, Text, text_of

PICTURE = Image(b"x" * 600, "image/png")
NOTE = re.compile(r"\n\[The result was cut here: (\d+) of its (\d+) bytes are missing\..*\]\n")


@given(st.lists(st.text(max_size=300), min_size=1, max_size=4), st.integers(100, 600))
def test_text_is_whole_or_keeps_both_ends_within_the_limit(texts, limit):
    blocks, whole = tuple(map(Text, texts)), "".join(texts)
    kept = cut(blocks, limit)
    text = text_of(kept)
    assert len(text.encode()) <= limit and len(msgspec.json.encode(text)) - 2 <= 2 * limit
    assert cut(kept, limit) == kept
    if kept != blocks:
        start, missing, size, end = NOTE.split(text)
        assert whole.startswith(start) and whole.endswith(end)
        assert int(missing) + len(texts) - 1 > 0 and int(size) == len(whole.encode())
        assert len((start + end).encode()) + int(missing) == int(size)


@given(
    st.lists(
        st.text(max_size=400).map(Text) | st.binary(min_size=1).map(lambda data: Image(data * 30, "a/b"))
    )
)
def test_any_blocks_are_within_the_limit_after_one_cut(blocks):
    kept = cut(tuple(blocks), 500)
    assert cut(kept, 500) == kept


def test_the_start_and_the_end_share_the_room():
    [kept] = cut((Text("a" * 5000 + "z" * 5000),), 1000)
    start, _, _, end = NOTE.split(kept.text)
    assert (start, end) == ("a" * len(end), "z" * len(start)) and len(start) > 450


def test_control_characters_count_as_stored_and_ordinary_escapes_do_not():
    [kept] = cut((Text("\0" * 1000),), 1000)
    assert 1500 < len(msgspec.json.encode(kept.text)) <= 2000
    for text in ('"\n\\\t' * 250, "\x1b[31mfailed\x1b[0m here\n"[:20] * 50):
        assert cut((Text(text),), 1000) == (Text(text),)


def test_a_cut_never_splits_a_character():
    for limit in range(200, 208):
        assert set(NOTE.sub("", text_of(cut((Text("😀" * 100),), limit)))) == {"😀"}


def test_images_count_towards_the_limit():
    picture, words = cut((PICTURE, PICTURE, Text("caption")), 1000)
    assert picture == PICTURE
    assert words.text.startswith("caption") and "Images that did not fit" in words.text


def test_an_image_between_long_texts_stays():
    kept = cut((Text("a" * 5000), PICTURE, Text("z" * 5000)), 2000)
    assert PICTURE in kept and re.fullmatch("a+z+", NOTE.sub("", text_of(kept)))


def test_empty_blocks_count_towards_the_limit():
    kept = cut((Text(""),) * 10_000, 1000)
    assert len(msgspec.json.encode(kept)) <= 1000 and "was cut" in text_of(kept)
