"""Files as they come back from people and tools, whole or not."""

import gzip
import json
from pathlib import Path

import msgspec
import pytest

from tests.support.waiting import outcome
from tests.wakeline.admin.backups.shop import SESSIONS, contents
from tests.wakeline.cli import running
from wakeline.admin.backups.line_checks import with_check
from wakeline.store.keys import Keys

in_terminal = running.in_terminal
CANCEL = ("--unfinished", "cancel")
FORMAT_1 = Path(__file__).with_name("format-1.jsonl")
LINES = FORMAT_1.read_bytes().splitlines(keepends=True)


def line_of(*words):
    """The number of the first line with all these words."""
    return next(number for number, line in enumerate(LINES, 1) if all(word in line for word in words))


def without(number, *instead):
    return b"".join([*LINES[: number - 1], *instead, *LINES[number:]])


def rewritten(**settings):
    return "".join(json.dumps(json.loads(line), **settings) + "\n" for line in LINES).encode()


WHOLE = b"".join(LINES)
EDITS = {
    "crlf": WHOLE.replace(b"\n", b"\r\n"),
    "cr": WHOLE.replace(b"\n", b"\r"),
    "bom and blank lines": b"\xef\xbb\xbf\n" + WHOLE.replace(b"\n", b"\n \n").rstrip(),
    "utf-16": WHOLE.decode().encode("utf-16"),
    "sorted and escaped": rewritten(sort_keys=True).replace(b"/", b"\\/"),
    "floats as whole numbers": WHOLE.replace(b'"z":1.0', b'"z":1').replace(b"[-0.0,1e16", b"[-0,1e+16"),
}


async def test_an_edited_file_imports_the_same(bring_in, raw, target):
    async def stored(name, data):
        summary = await bring_in("-", "--unfinished", "continue", to=f"{target}{name}", stdin=data)
        assert (summary["status"], summary["imported"]) == ("ok", SESSIONS)
        return await contents(raw, f"{target}{name}", {"feed"}, {"creator"})

    expected = await stored("", WHOLE)
    for number, (name, data) in enumerate(EDITS.items()):
        assert data != WHOLE
        assert await stored(number, data) == expected, name


COMMIT = line_of(b'"commit","session":"parked"', b"tool_use")
PROMPT = line_of(b'"prompt","session":"queued"')
DAMAGE = {
    "an argument": (without(COMMIT, LINES[COMMIT - 1].replace(b"0.1", b"0.2")), COMMIT, "parked", "changed"),
    "a queued prompt": (
        without(PROMPT, LINES[PROMPT - 1].replace(b"pay", b"pax")),
        PROMPT,
        "queued",
        "changed",
    ),
    "a byte": (without(COMMIT, LINES[COMMIT - 1].replace(b"refund", b"\xff")), COMMIT, "parked", "Unicode"),
    "half a line": (without(COMMIT, LINES[COMMIT - 1][:99] + b"\n"), COMMIT, "parked", "not one JSON object"),
    "nesting": (without(COMMIT, b'{"a":' * 9999 + b"\n"), COMMIT, "parked", "not one JSON object"),
    "a lost commit": (without(COMMIT), COMMIT, "parked", "does not follow the commit at 4"),
    "a lost prompt": (without(PROMPT), PROMPT + 1, "queued", "a line before it is missing"),
    "a prompt for a key": (without(PROMPT + 1, LINES[PROMPT - 1]), PROMPT + 1, "queued", "repeated"),
}


@pytest.mark.parametrize("name", DAMAGE)
async def test_damage_names_its_line_and_costs_one_session(bring_in, raw, target, name):
    data, line, session, words = DAMAGE[name]

    summary = await bring_in("-", *CANCEL, stdin=data)

    [problem] = summary["told"]
    assert (problem["line"], problem["session"]) == (line, session)
    assert f"Line {line} " in problem["message"] and words in problem["message"]
    assert summary["imported"] + summary["cancelled"] == SESSIONS - 1
    assert await raw.keys(f"{target}:*:{session}") == []


async def test_a_session_needs_its_parent_and_its_definitions(bring_in):
    data = without(line_of(b'"session","session":"done"')).replace(b'"name":"temp","model"', b'"model"')

    told = [each["message"] for each in (await bring_in("-", *CANCEL, stdin=data))["told"]]

    assert len(told) == 5
    assert "Its parent, 'done', is not imported." in told
    assert sum("needs the definition" in message for message in told) == 1


async def test_a_file_that_is_cut_short_gives_its_whole_sessions(bring_in, target):
    before = sum(b'{"type":"session"' in line for line in LINES[: COMMIT - 1]) - 1
    for cut, (data, count) in enumerate(
        ((b"".join(LINES[:COMMIT]), before), (without(len(LINES)), SESSIONS))
    ):
        summary = await bring_in("-", *CANCEL, to=f"{target}{cut}", stdin=data)
        assert summary["imported"] + summary["cancelled"] == count
        assert ["cut short" in each["message"] for each in summary["told"]] == [True]

    [problem] = (await bring_in("-", *CANCEL, stdin=without(line_of(b'"session":"empty"'))))["told"]
    assert f"counts {SESSIONS} sessions" in problem["message"]


async def test_files_may_be_concatenated(shop, namespace, cli, bring_in):
    async with shop.serving(namespace) as client:
        await outcome(client, "shop", "hello", session="more")
    more = (await cli("export", "-")).out.encode()

    cut = await bring_in("-", *CANCEL, stdin=b"".join(LINES[:COMMIT]) + more)
    summary = await bring_in("-", *CANCEL, stdin=more + b"\xef\xbb\xbf" + WHOLE + more)

    assert [(each["session"], each["line"]) for each in cut["told"]] == [("parked", COMMIT)]
    assert (summary["status"], summary["present"]) == ("ok", cut["imported"] + cut["cancelled"] + 1)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf\r\n", "is empty"),
        (gzip.compress(WHOLE), "not compressed"),
        (rewritten(indent=1), "one object a line"),
        (without(1), "not the first line of an export"),
        (b"x" * 100_000, "Line 1 is not one JSON object"),
        (with_check(msgspec.json.encode({"type": "export", "format": 3})), "Upgrade Wakeline"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
async def test_what_is_no_export_creates_nothing(cli, raw, namespace, data, cause):
    ran = await cli("import", "-", stdin=data)

    assert (ran.code, len(ran.err.splitlines()), cause in ran.err) == (1, 1, True)
    assert await raw.keys(f"{namespace}:*") == []


async def test_an_export_that_fails_leaves_no_file(cli, client, file, tmp_path):
    for flags, cause in (
        ([file, "--namespace", "mistyped"], "Check the URL and the namespace"),
        ([file, "--older-than", "30"], "like 30d"),
        ([tmp_path / "no" / "folder"], "No such file or directory"),
        (["redis://me:secret@host"], "***@host"),
        *([(["/dev/full"], "No space left")] if Path("/dev/full").exists() else []),
    ):
        ran = await cli("export", *flags)
        assert (ran.code, cause in ran.err, list(tmp_path.iterdir())) == (1, True, [])

    assert (await cli("export", file)).code == 0
    written = file.read_bytes()
    assert "exists" in (await cli("export", file)).err
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (written, 0o600)


async def test_a_damaged_session_is_left_out_and_both_commands_say_so(cli, bring_in, raw, namespace, file):
    await bring_in(FORMAT_1, *CANCEL, to=namespace)
    await raw.xdel(Keys(namespace, 16).of("parked").log, "6-0")
    await raw.hset(Keys(namespace, 16).of("queued").head, "key:k", "nonsense")

    ran = await cli("export", file)
    summary = await bring_in(file, *CANCEL)

    assert (ran.code, ran.err.count("left out")) == (1, 3)
    assert [each["session"] for each in summary["told"]] == ["parked", "queued"]
    assert summary["imported"] + summary["cancelled"] == SESSIONS - 2


async def test_only_a_terminal_gets_a_bar(in_terminal, cli, file):
    terminal = await in_terminal("import", FORMAT_1, *CANCEL)
    await terminal.shows("✓ Imported")

    assert "of 16 sessions" in terminal.screen()
    assert (await cli("export", file)).err.startswith("✓ Exported 16 sessions")
