"""The public names, `SyncClient`, `local` and the pytest fixture."""

import contextlib
import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import wakeline as package
from tests.support.models import calling, echo
from tests.support.servers import need_real_server
from tests.support.waiting import outcome
from wakeline import Agent, Client, SetupError, SyncClient, ToolContext, local, tool
from wakeline.testing import FunctionModel, ScriptedModel, call


def test_every_public_name_imports():
    assert all(getattr(package, name).__name__ == name for name in package.__all__)


def test_a_sender_does_not_load_a_worker():
    code = "from wakeline import Client; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"httpx", "aiohttp", "prometheus_client", "fakeredis", "rich"} & set(loaded)


def test_the_sync_client_has_the_same_calls():
    assert {name for name in dir(SyncClient) if name[0] != "_"} == {n for n in dir(Client) if n[0] != "_"}


def test_the_fixture_runs_an_agent_with_its_deps(wakeline):
    @tool(effect="read")
    def stock(ctx: ToolContext, item: str):
        return ctx.deps[item]

    agent = Agent("shop", model=calling(call("stock", item="tea")), tools=[stock])
    client = wakeline([agent], deps=lambda: contextlib.nullcontext({"tea": 3}))
    run = client.send("shop", "Any tea?")

    assert "".join(item.text for item in run.stream() if item.type == "delta") == "3"
    assert run.result(30).text == "3"


def test_a_script_is_played_to_each_session_and_says_when_it_runs_out(wakeline):
    client = wakeline([Agent("a", model=ScriptedModel(["one", "two"]))])

    results = [client.send("a", "x", session=session).result(30) for session in "abaa"]

    assert [result.text for result in results] == ["one", "one", "two", ""]
    assert "no reply number 3" in results[-1].failure.message


def test_a_function_models_connection_error_is_retried(wakeline):
    faults = [ConnectionError()]

    def reply(request):
        if faults:
            raise faults.pop()
        return "back"

    assert wakeline([Agent("a", model=FunctionModel(reply))]).send("a", "x").result(30).text == "back"


def test_one_sync_client_serves_many_threads(wakeline, url, namespace):
    client = wakeline([Agent("a", model=echo())], url, namespace=namespace)
    texts = [str(number) for number in range(40)]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(lambda text: client.send("a", text).result(30).text, texts)) == texts


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_sync_client_works_on_both_sides_of_a_fork(wakeline, real_url, namespace):
    client = wakeline([Agent("a", model=echo())], real_url, namespace=namespace)
    before = client.send("a", "before")

    def in_child():
        assert (before.result(30).text, client.send("a", "child").result(30).text) == ("before", "child")
        client.close()

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)

    assert child.exitcode == 0
    assert client.send("a", "parent").result(30).text == "parent"


async def test_local_keeps_its_sessions_from_one_run_to_the_next(tmp_path, monkeypatch):
    need_real_server()
    monkeypatch.chdir(tmp_path)
    agent = Agent("a", model=FunctionModel(lambda request: str(len(request.messages))))

    for expected in ("1", "3"):
        async with local([agent]) as client:
            assert (await outcome(client, "a", "x", session="s")).text == expected


def test_a_client_with_no_server_to_go_to_says_so(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SetupError, match="WAKELINE_URL"):
        Client()
