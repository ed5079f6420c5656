"""What users do, on every kind of server."""

import asyncio

import pytest

from tests.faults.crew import Crew
from tests.support.models import calling, echo, trickling
from tests.support.waiting import WAIT_SECONDS, entries, logged, metric, outcome, until
from tests.topologies.deployments import PASSWORD
from tests.topologies.till import Till
from tests.wakeline.cli import running
from wakeline import Agent, Client, Delegate, RateLimits, Worker, tool
from wakeline.testing import FunctionModel, call

cli = running.cli
# Enough to reach every master of a Cluster. Braces must not move a key to another slot.
SESSIONS = sorted(["{x}", "}{", *(f"s{number}" for number in range(14))])


@pytest.fixture(autouse=True)
def nothing_is_refused(deployments, kind, namespace, caplog):
    """Some refusals would only cost speed or a chore, and fail no test."""
    yield
    assert [each.message for each in caplog.get_records("call") if each.levelname == "ERROR"] == []
    if kind == "acl":
        log = deployments.guarded.call("ACL", "LOG", 128, password=PASSWORD)
        refused = {each[each.index("object") + 1] for each in log if namespace in each}
        assert refused <= {"config|get"}


async def test_a_client_sends_and_lists_and_the_checks_pass(serve, client, cli):
    till = Till()
    await serve(till.agent)
    orders = [f"pay {session}" for session in SESSIONS]

    for _ in range(2):
        sends = (outcome(client, "shop", f"pay {each}", session=each, key="k") for each in SESSIONS)
        assert [result.text for result in await asyncio.gather(*sends)] == orders

    assert sorted(till.paid) == orders
    assert [(each.session, each.runs) for each in await client.sessions()] == [(s, 1) for s in SESSIONS]
    assert [each.role for each in await client.transcript("{x}")] == [
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    await client.create("given", history=[{"role": "user", "content": "hello"}])
    assert (await (await client.resume("given", agent="shop")).result(WAIT_SECONDS)).text == "hello"
    [summary] = (await cli("verify", "--json")).rows
    assert (summary["status"], summary["sessions"]) == ("ok", len(SESSIONS) + 1)
    doctor = await cli("doctor", "--json")
    assert doctor.code == 0, doctor.out
    assert "shop: 1 worker listening" in doctor.out


async def test_a_variant_goes_on_through_a_child_an_approval_and_a_handoff(serve, client, cli):
    paid = []

    @tool(approval=True)
    async def pay():
        paid.append("once")

    payer, after = Agent("payer", model=calling(call("pay")), tools=[pay]), Agent("after", model=echo())
    model = calling(call("payer", task="Pay."), call("transfer_to_after"))
    children = [Delegate(payer, persistence="ephemeral")]
    await serve(Agent("desk", model=model, delegates=children, handoffs=[after]), payer, after)
    run = await client.try_variants("desk", "go", variants=[{}, {}], session="s")
    await run.result(WAIT_SECONDS)

    await client.commit_branch("s", "b2")
    [waiting] = await until(client.approvals)
    await client.approve("s", waiting.call)

    assert ((await run.result(WAIT_SECONDS)).status, paid) == ("succeeded", ["once"])
    assert await client.transcript(await client.fork("s")) == await client.transcript("s")
    for command in ("rebuild", "verify"):
        ran = await cli(command)
        assert ran.code == 0, ran
    assert [each.status for each in await client.branches("s")] == ["discarded", "committed"]


async def test_tokens_stream_until_a_cancel(serve, client):
    await serve(Agent("a", model=trickling("one ", "two")))
    run, text = await client.send("a", "hi", session="s"), ""

    async for item in run.stream():
        if item.type == "delta" and (text := text + item.text) == "one two":
            await client.cancel("s")

    assert (text, item.type) == ("one two", "run_cancelled")
    assert (await run.result(WAIT_SECONDS)).status == "cancelled"


async def test_raw_entries_reach_the_results_and_the_dead_stream(serve, raw, namespace):
    prompts = f"{namespace}:prompts"
    await serve(Till().agent)
    bad = await raw.xadd(prompts, {"agent": "shop"})
    sent = {await raw.xadd(prompts, {"agent": "shop", "text": s, "session": s}): s for s in SESSIONS}
    await raw.xadd(prompts, {"agent": "shop", "text": "mine", "reply_to": "billing"})

    results = await entries(raw, f"{namespace}:results", len(sent) + 1)

    assert {each["prompt"]: each["text"] for each in results if each["status"] == "succeeded"} == sent
    assert [each["prompt"] for each in await entries(raw, f"{namespace}:dead", 1)] == [bad]
    assert [each["text"] for each in await entries(raw, f"{namespace}:results:billing", 1)] == ["mine"]

    async def is_trimmed():
        return await raw.xlen(prompts) == 0

    await until(is_trimmed)


async def test_a_killed_workers_run_is_taken_over(client, url, namespace, tmp_path):
    with Crew(tmp_path, url, namespace) as crew:
        crew.hold("pay")
        crew.launch("--lease", 0.5)
        run = await client.send("shop", "pay", session="s")
        (await crew.worker_inside("pay")).kill()

        crew.launch("--lease", 0.5)

        assert (await run.result(WAIT_SECONDS)).status == "succeeded"
        assert len(crew.effects("pay")) == 1
    assert await logged(client, "s", "run_taken_over")
    assert [event.outcome for event in await logged(client, "s", "tool_executed")] == ["unknown"]


@pytest.mark.parametrize("kind", ["redis-8", "cluster"])
async def test_namespaces_never_meet_though_one_name_starts_the_other(url, raw, namespace):
    names = [namespace, f"{namespace}.eu", f"{namespace}0"]
    before, all_done = set(await keys_of(raw)), asyncio.Barrier(len(names))

    async def use(name):
        agent = Agent("a", model=FunctionModel(lambda _: name))
        async with Worker(agent, url, namespace=name), Client(url, namespace=name) as client:
            assert (await outcome(client, "a", f"to {name}", session="s", key="k")).text == name
            await raw.xadd(f"{name}:prompts", {"agent": "a", "text": "hi", "session": name})
            await entries(raw, f"{name}:results", 1)
            await all_done.wait()
            assert [each["text"] for each in await entries(raw, f"{name}:results", 1)] == [name]
            assert [each.text for each in await client.transcript("s")] == [f"to {name}", name]
            assert [each.session for each in await client.sessions()] == ["s", name]

    await asyncio.gather(*map(use, names))

    assert {key.partition(":")[0] for key in set(await keys_of(raw)) - before} == set(names)


async def keys_of(raw):
    return [key async for key in raw.scan_iter(count=10_000)]


@pytest.mark.parametrize("kind", ["valkey", "cluster", "acl"])
async def test_sessions_are_put_away_and_had_back(serve, client, cli, tmp_path):
    await serve(Agent("echo", model=echo()))
    # The first takes several batches.
    for session, text in zip(SESSIONS, ["x" * 300_000, *SESSIONS[1:]], strict=True):
        await outcome(client, "echo", text, session=session)
    before = [await client.events(session) for session in SESSIONS]

    assert (await cli("export", tmp_path / "old", "--agent", "echo", "--delete")).code == 0
    assert await client.sessions() == []
    assert (await cli("import", tmp_path / "old")).code == 0

    assert [await client.events(session) for session in SESSIONS] == before


async def test_calls_take_turns_under_a_rate_limit(serve, client):
    release = asyncio.Event()

    async def reply(request):
        await release.wait()
        return "Done."

    limits = RateLimits(requests_per_minute=60_000, tokens_per_minute=10**6, concurrent_calls=1, account="}{")
    worker = await serve(Agent("a", model=FunctionModel(reply, limits=limits)))
    runs = [await client.send("a", "go", session=each) for each in SESSIONS[:4]]
    await until(lambda: metric(worker, "deferrals_total", agent="a", reason="concurrent_calls") >= 3)

    release.set()

    assert [(await run.result(WAIT_SECONDS)).text for run in runs] == ["Done."] * 4
