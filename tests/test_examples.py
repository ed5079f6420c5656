"""The examples, run as their index says. The inspector's tests run `shop.py`."""

import asyncio
import contextlib
import runpy
import sqlite3
import subprocess
import sys
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import pytest

from tests.support.mock_provider import MockProvider
from tests.support.receiver import SECRET, Receiver
from tests.support.servers import need_installed, need_program, need_real_server
from tests.support.waiting import logged, outcome, until

EXAMPLES = Path(__file__).parents[1] / "examples"


def load(name):
    return runpy.run_path(str(EXAMPLES / name))


def run(*command):
    return subprocess.check_output(command, text=True, timeout=100).splitlines()


@pytest.fixture(autouse=True)
def surroundings(monkeypatch, tmp_path, url, namespace, no_settings_from_outside):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODEL", raising=False)
    monkeypatch.setenv("WAKELINE_URL", url)
    monkeypatch.setenv("WAKELINE_NAMESPACE", namespace)


@contextlib.asynccontextmanager
async def browser(web):
    async with web["lifespan"](web["app"]) as state:

        async def app(scope, receive, send):
            await web["app"](scope | {"state": state}, receive, send)

        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://desk") as http:
            yield http


async def test_the_support_desk_pays_one_approved_refund(serve):
    desk = load("support_desk/agents.py")
    await serve(desk["reception"], desk["billing"], deps=desk["deps"])

    async def ask(id, customer="ann", text="Order 7 arrived broken."):
        while True:
            reply = await http.post(f"/customers/{customer}/messages", json={"id": id, "text": text})
            if reply.json() != {"status": "running"}:
                return reply

    async def ask_and_decide(id, approved):
        assert (await ask(id)).json() == {"status": "waiting"}
        [waiting] = (await http.get("/approvals")).json()
        assert waiting["arguments"] == {"number": 7, "cents": 2400}
        verdict = {"approved": approved, "by": "bo"}
        assert (await http.post(f"/approvals/ann/{waiting['call']}", json=verdict)).json() == {"first": True}

        async def answer():
            return (await ask(id)).json().get("text")

        return await until(answer)

    async with browser(load("support_desk/web.py")) as http:
        assert "denied" in await ask_and_decide("1", approved=False)
        assert await ask_and_decide("2", approved=True) == "Refunded 2400 cents."
        assert "refunded already" in await ask_and_decide("3", approved=True)
        assert "You have no order 7." in (await ask("1", customer="eve")).json()["text"]

        assert (await ask("1", text="Something else.")).status_code == 400
        assert (await http.post("/customers/ann/messages", content="{")).status_code == 400
        assert (await http.post("/approvals/ann/x", json={"approved": True, "by": "bo"})).status_code == 404

    with contextlib.closing(sqlite3.connect("bank.db")) as bank:
        assert bank.execute("SELECT number, cents FROM refunds").fetchall() == [(7, 2400)]


async def test_the_batch_is_labelled_once_however_often_it_is_published(serve, client):
    need_real_server()
    need_installed(EXAMPLES / "batch/node_modules/@redis/client")
    publish = need_program("node"), EXAMPLES / "batch/publish.mjs"
    await serve(load("batch/agents.py")["labeller"])

    assert await asyncio.to_thread(run, *publish, "20") == ["happy: 15", "unhappy: 5"]
    assert await asyncio.to_thread(run, *publish, "40") == ["happy: 30", "unhappy: 10"]
    assert [session.runs for session in await client.sessions()] == [1] * 40


def test_research_on_a_private_server(monkeypatch):
    need_real_server()
    monkeypatch.delenv("WAKELINE_URL")

    assert run(sys.executable, EXAMPLES / "research.py") == [
        "> Hello!",
        "  branches kept: draft",
        "Ask me about green, oolong or black tea.",
        "> How do green and black tea differ?",
        "  a reader starts",
        "  a reader starts",
        "  branches kept: transition",
        "Green tea is heated soon after picking, so it does not oxidise.",
        "Black tea is fully oxidised.",
    ]


async def test_the_tool_report_adds_up(capsys):
    for _ in range(2):
        await load("tool_report.py")["main"]()

    assert capsys.readouterr().out.splitlines() == ["stock: 2 calls", "stock: 4 calls"]


@pytest.mark.parametrize(
    ("file", "names"),
    [
        ("support_desk/agents.py", ["reception", "billing"]),
        ("batch/agents.py", ["labeller"]),
        ("research.py", ["lead", "reader"]),
        ("pipeline.py", ["rater", "writer"]),
    ],
)
async def test_a_variable_names_a_real_model(monkeypatch, serve, client, file, names):
    said = '{"mood": "happy", "risk": "low"}'
    with MockProvider(lambda seen: said) as provider:
        for name, value in (provider.env | {"MODEL": "openai:any"}).items():
            monkeypatch.setenv(name, value)
        app = load(file)
        await serve(*(app[name] for name in names))

        for name in names:
            assert (await outcome(client, name, "Hello!")).text == said


async def test_the_back_office_follows_up_charges_and_tells_the_crm(serve, client, monkeypatch, capsys):
    async def pass_on(body, request):
        reply = await http.post("/crm", content=await request.read(), headers=dict(request.headers))
        return reply.status_code

    printed = []

    async def until_printed(words):
        await until(lambda: printed.append(capsys.readouterr().out) or words in "".join(printed))

    async with Receiver() as receiver, browser(load("back_office/web.py")) as http:
        receiver.answer = pass_on
        for name, value in {
            "CRM_URL": receiver.url,
            "CRM_SECRET": SECRET,
            "FOLLOW_UP_DAYS": "0.00001",
        }.items():
            monkeypatch.setenv(name, value)
        app = load("back_office/agents.py")
        await serve(
            app["office"], app["clerk"], deps=app["deps"], schedules=[app["morning"]], webhooks=[app["crm"]]
        )
        [morning] = await client.schedules()
        assert (f"{morning.next.astimezone(ZoneInfo('Europe/Oslo')):%H:%M}", morning.next.weekday() < 5) == (
            "09:00",
            True,
        )

        await asyncio.to_thread(run, sys.executable, "-m", "wakeline", "schedules", "fire", "morning")
        await until_printed("We have not heard from you.")
        await http.post("/answer", json={"id": "m1", "invoice": 7, "text": "Charge my card."})
        await until_printed("To the payment provider")
        for _ in range(2):
            await http.post("/payment", json={"id": "evt_1", "invoice": 7, "cents": 2400})
        await until_printed(
            'CRM: invoice-7 succeeded The provider says: {"id":"evt_1","invoice":7,"cents":2400}'
        )

    assert "".join(printed).count("To the payment provider") == 1
    assert len(await logged(client, "invoice-7", "signal_received")) == 1


def test_the_pipeline_publishes_only_what_is_signed_off_within_a_week(wakeline):
    client = wakeline(load("pipeline.py")["review"])
    contract = "Pay in 30 days.\nLiability is unlimited.\nFees are unlimited."
    signed, forgotten = (client.send("review", contract, session=name) for name in ("signed", "forgotten"))

    wakeline.skip(timedelta(days=6))
    [asked] = client.approvals("signed")
    client.approve("signed", asked.call)
    assert forgotten.result().status == "waiting"
    wakeline.skip(timedelta(days=2))

    [report] = Path("reports").iterdir()
    assert report.read_text() == "Liability is unlimited. Fees are unlimited."
    assert signed.result().text == f"2 of 3 clauses are risky. See {report}."
    assert forgotten.result().text == "Not published."
