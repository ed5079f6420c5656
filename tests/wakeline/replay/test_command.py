"""`wakeline replay`, and `assert_replays`."""

from pathlib import Path

import pytest
import redis.asyncio

from tests.compatibility import back_office, stored
from tests.support.servers import RedisServer
from tests.support.waiting import outcome
from tests.wakeline.replay.desk import Cap, desk
from wakeline import SetupError, Worker
from wakeline.testing import assert_replays

APP = "tests.wakeline.replay.capped_app"
SAMPLES = Path(__file__).parents[2] / "compatibility" / "samples"
SAMPLE_AGENTS = back_office.agents()


@pytest.fixture
def url(real_url):
    return real_url


@pytest.fixture
async def export(client, serve, cli, tmp_path):
    await serve(desk())
    for session, cents in (("a", "500"), ("a", "5"), ("b", "900")):
        await outcome(client, "desk", cents, session=session, tenant=session)
    await cli("export", path := tmp_path / "runs.jsonl")
    return path


async def test_it_prints_each_diff_and_a_summary(cli, export):
    ran = await cli("replay", APP)

    assert ran.code == 1
    assert ran.out.count("  + `refund` is blocked: by Chatty: Too much.\n") == 2
    assert ran.out.endswith("2 of 3 runs differ: `refund` is blocked\n✗ 3 runs: 1 same, 2 changed.\n")


@pytest.mark.parametrize(
    ("flags", "verdicts"),
    [
        ((), ["a changed", "a same", "b changed"]),
        (("--tenant", "a"), ["a changed", "a same"]),
        (("--session", "b"), ["b changed"]),
        (("--prefix", "a", "--limit", 1), ["a same"]),
        (("--status", "failed"), []),
    ],
)
async def test_a_namespace_and_an_export_give_the_same_rows(cli, export, monkeypatch, flags, verdicts):
    found = await cli("replay", APP, "--json", *flags)
    monkeypatch.delenv("WAKELINE_URL")
    read = await cli("replay", APP, "--json", "--export", "-", *flags, stdin=export.read_bytes())

    assert sorted(found.rows, key=str) == sorted(read.rows, key=str)
    assert sorted(f"{row['session']} {row['verdict']}" for row in read.rows) == verdicts
    assert found.code == read.code == any("changed" in each for each in verdicts)


async def test_it_changes_nothing_in_the_namespace_even_if_the_index_lags(client, cli, url, namespace):
    async def keys():
        return {key: await binary.dump(key) async for key in binary.scan_iter(f"{namespace}:*")}

    async with Worker(desk(), url, namespace=namespace, projectors=False):
        await outcome(client, "desk", "500")
    async with redis.asyncio.from_url(url) as binary:
        before = await keys()
        ran = await cli("replay", APP, "--json", "--models", "live", "--budget-tokens", 100_000)
        assert await keys() == before

    assert [row["verdict"] for row in ran.rows] == ["changed"]


async def test_a_user_who_can_only_read_can_replay(cli, export, raw, real_url, namespace):
    rights = "~* &* +@read +@connection +time +info +eval +evalsha +eval_ro +evalsha_ro +script|load"
    await raw.execute_command("ACL", "SETUSER", namespace, "on", ">secret", *rights.split())
    try:
        ran = await cli("replay", APP, "--json", "--url", real_url.replace("://", f"://{namespace}:secret@"))
    finally:
        await raw.execute_command("ACL", "DELUSER", namespace)

    assert sorted(row["verdict"] for row in ran.rows) == ["changed", "changed", "same"]


async def test_a_models_text_stays_text_and_an_exception_is_shown_once(client, serve, cli):
    await serve(desk())
    for _ in range(2):
        await outcome(client, "desk", "\x1b[2J[red]\n✓ 9 runs", context={"broken": True})

    ran = await cli("replay", APP)

    assert "  - the answer: \\x1b[2J[red]\\n✓ 9 runs\n" in ran.out
    assert ran.err.count("capped_app.py, line 8: KeyError: 'plan'") == 1
    assert "Traceback" not in ran.err


async def test_live_models_are_compared_by_their_tokens(cli, export):
    ran = await cli(
        "replay", APP, "--models", "live", "--budget-tokens", 100_000, "--prefix", "a", "--limit", 1
    )

    assert ran.code == 0
    assert "tokens of its budget of 100,000 tokens." in ran.out
    assert "The 1 run that reached an end took" in ran.out


async def test_a_terminal_shows_progress(in_terminal, export):
    terminal = await in_terminal("replay", APP)

    await terminal.shows("3 of 3 runs, 2 changed")
    await terminal.shows("3 runs: 1 same, 2 changed.")


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        (("--models", "live"), 2, "Give a budget for the whole replay: --budget-usd or --budget-tokens."),
        (("--budget-usd", 1), 2, "Add --models live"),
        (("--models", "live", "--budget-usd", -1), 1, "Give a number of dollars from 0."),
        (("--export", "runs", "--namespace", "other"), 2, "Leave --url and --namespace out."),
        (("--export", "no-such-file"), 1, "no-such-file cannot be read"),
        (("--export", __file__), 1, "Give a file as `wakeline export` wrote it"),
        (("--session", "nobody"), 1, "no session 'nobody'"),
    ],
)
async def test_bad_input_is_explained(cli, flags, code, words):
    ran = await cli("replay", APP, *flags)

    assert (ran.code, ran.out) == (code, "")
    assert words in ran.err


async def test_a_damaged_session_is_an_error_and_the_others_go_on(cli, export):
    lines = export.read_bytes().replace(b"Refunded 900", b"Refunded 901")

    read = await cli("replay", APP, "--json", "--export", "-", stdin=lines)

    assert [(row["session"], row["verdict"]) for row in read.rows] == [
        ("b", "error"),
        ("a", "changed"),
        ("a", "same"),
    ]
    assert "does not match its `check`" in read.rows[0]["reason"]


@pytest.mark.parametrize("flag", ["--tenant", "--session"])
async def test_a_damaged_log_is_an_error(cli, export, raw, store, flag):
    await cli("runs")  # The index now has its run.
    await raw.xtrim(store.keys.of("b").log, maxlen=1, approximate=False)

    [row] = (await cli("replay", APP, "--json", flag, "b")).rows

    assert row["verdict"] == "error"
    assert "The log of session 'b' is damaged" in row["reason"]


async def test_an_export_is_a_regression_test(export):
    assert_replays([desk()], export)
    with pytest.raises(AssertionError, match=r"(?s)2 of 3 runs differ: `refund` is blocked.*\+ `refund` is"):
        assert_replays(desk(hooks=[Cap()]), export)
    with pytest.raises(AssertionError, match=r"No run of .* was replayed"):
        assert_replays(desk(), export, tenant="nobody")
    with pytest.raises(SetupError, match="There is no filter `tenent`"):
        assert_replays(desk(), export, tenent="a")


@pytest.mark.parametrize("sample", sorted(SAMPLES.iterdir()), ids=lambda each: each.name)
def test_the_stored_samples_replay(sample):
    assert_replays(SAMPLE_AGENTS, sample / "export.jsonl")


async def test_a_namespace_of_format_1_has_no_index_and_replays_all_the_same(cli):
    sample = SAMPLES / "format-1"
    with RedisServer() as server:
        async with redis.asyncio.from_url(server.url) as raw:
            await stored.load(raw, (sample / "keys.txt").read_text("utf-8"))
        where = "--url", server.url, "--namespace", stored.NAMESPACE
        found = await cli("replay", f"{__name__}:SAMPLE_AGENTS", "--json", *where)
    read = await cli("replay", f"{__name__}:SAMPLE_AGENTS", "--json", "--export", sample / "export.jsonl")

    assert sorted(found.rows, key=str) == sorted(read.rows, key=str)
