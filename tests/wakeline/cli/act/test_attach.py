"""send --attach."""

import pytest

from tests.support.models import echo
from tests.wakeline.cli import running
from wakeline import Agent, File, Image

cli = running.cli


async def test_files_get_their_types_and_their_names_stay_text(cli, serve, client, tmp_path):
    wanted = {
        "a.PNG": Image(b"\x89PNG", "image/png"),
        "[red]\x1b[2J.pdf": File(b"%PDF-1", "application/pdf", "[red]\x1b[2J.pdf"),
        "Makefile": File(b"all:", "text/plain", "Makefile"),
        "t.csv.gz": File(b"\x1f\x8b", "application/octet-stream", "t.csv.gz"),
    }
    for name, block in wanted.items():
        (tmp_path / name).write_bytes(block.data)
    await serve(Agent("a", model=echo()))

    ran = await cli(
        "send", "a", "Read", "--session", "s", *(f"--attach={tmp_path / each}" for each in wanted)
    )

    assert ran.code == 0
    assert (await client.transcript("s"))[0].blocks[1:] == tuple(wanted.values())
    shown = (await cli("transcript", "s")).out
    assert "[file '[red]\\x1b[2J.pdf' (application/pdf, 6 bytes)]" in shown
    assert "\x1b" not in shown


@pytest.mark.parametrize(
    ("name", "words"),
    [("none", "No such file"), (".", "directory"), ("empty", "is empty"), ("big", "over the limit")],
)
async def test_a_path_that_cannot_be_sent_is_named(cli, client, tmp_path, name, words):
    (tmp_path / "empty").touch()
    (tmp_path / "big").write_bytes(bytes(9 << 20))

    ran = await cli("send", "a", "Read", "--attach", tmp_path / name)

    assert (ran.code, words in " ".join(ran.err.split()), await client.sessions()) == (1, True, [])
