"""One trace a run, across workers and children."""

import asyncio
import json
import signal

import pytest
from aiohttp import web
from opentelemetry import trace
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes

from tests.support.models import HeldEcho, calling, echo
from tests.support.waiting import entries, logged, outcome, until, until_logged
from tests.wakeline.cli.launching import APP, launched
from tests.wakeline.gateway.conftest import gateway  # noqa: F401
from tests.wakeline.orders import STEPS, Orders, flaky, parked
from wakeline import Agent, Reply, SyncClient, Text, ToolError, Usage, tool
from wakeline.kernel.admission.checks import traceparent_in
from wakeline.testing import ScriptedModel, call

TRACE, SPAN = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
TRACEPARENT = f"00-{TRACE}-{SPAN}-01"


class Recorder:
    def __init__(self, monkeypatch, **settings):
        self._exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, **settings)
        provider.add_span_processor(SimpleSpanProcessor(self._exporter))
        monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
        self.tracer = provider.get_tracer("app")

    def named(self, start=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(start)]

    async def ended(self, start, count=1):
        await until(lambda: len(self.named(start)) >= count)
        return self.named(start)


@pytest.fixture
def spans(monkeypatch):
    return Recorder(monkeypatch)


def shop(spans):
    @tool(effect="read")
    def find(secret: str) -> str:
        with spans.tracer.start_as_current_span("SELECT"):
            return "secret result"

    reply = Reply((Text("secret answer"),), model="m-2026", response_id="r1", usage=Usage(10, 3, 4))
    model = ScriptedModel([call("find", secret="secret argument"), reply])
    return Agent("shop", model=model, instructions="secret rule", tools=[find], temperature=0)


async def test_a_run_is_one_trace_below_its_sender_and_holds_no_text(spans, serve, client):
    await serve(shop(spans))
    with spans.tracer.start_as_current_span("handler") as handler:
        result = await outcome(client, "shop", "secret prompt", session="s", context={"a": "secret"})
    (run,) = await spans.ended("invoke_agent shop")
    first, last = spans.named("chat scripted")
    (found,), (query,) = spans.named("execute_tool find"), spans.named("SELECT")

    assert run.parent.span_id == handler.context.span_id
    assert [each.parent for each in (first, found, last, query)] == [run.context] * 3 + [found.context]
    assert {each.context.trace_id for each in spans.named()} == {handler.context.trace_id}
    assert (run.attributes["wakeline.status"], run.attributes["wakeline.run"]) == (
        "succeeded",
        result.run,
    )
    assert dict(last.attributes) == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "test",
        "gen_ai.agent.name": "shop",
        "gen_ai.conversation.id": "s",
        "gen_ai.request.model": "scripted",
        "gen_ai.request.temperature": 0,
        "gen_ai.response.id": "r1",
        "gen_ai.response.model": "m-2026",
        "gen_ai.response.finish_reasons": ("stop",),
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 3,
        "gen_ai.usage.cache_read.input_tokens": 4,
        "gen_ai.usage.cache_creation.input_tokens": 0,
        "wakeline.run": result.run,
    }
    assert "secret" not in "".join(each.to_json() for each in spans.named())


async def test_text_is_told_when_asked_for_under_the_conventions_names(spans, serve, client, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    await serve(shop(spans))
    await outcome(client, "shop", "secret prompt")
    await spans.ended("invoke_agent")
    last, found = spans.named("chat")[1].attributes, spans.named("execute_tool")[0].attributes

    asked, called, told = json.loads(last["gen_ai.input.messages"])
    assert asked == {"role": "user", "parts": [{"type": "text", "content": "secret prompt"}]}
    assert called["parts"][0]["id"] == told["parts"][0]["id"] == found["gen_ai.tool.call.id"]
    assert json.loads(last["gen_ai.output.messages"])[0]["parts"][0]["content"] == "secret answer"
    assert found["gen_ai.tool.call.result"] == "secret result"
    used = {name for each in spans.named() for name in each.attributes if name.startswith("gen_ai.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}


async def test_a_parked_run_and_its_child_stay_in_the_trace(spans, serve, client):
    pay = tool(approval=True, name="pay")(lambda: "paid")
    await serve(Agent("boss", model=calling(call("clerk", task="pay")), delegates=["clerk"]))
    await serve(Agent("clerk", model=calling(call("pay")), tools=[pay]))
    run = await client.send("boss", "go", session="s")
    (wait,) = (await run.result(30)).waiting_for
    await client.approve("s", wait.call)
    await until_logged(client, "s", "run_succeeded")
    await until(
        lambda: [each.attributes["wakeline.status"] for each in spans.named("inv")].count("succeeded") == 2
    )

    everything = spans.named()
    (root,) = (each for each in everything if each.parent is None)
    assert (root.name, root.attributes["wakeline.status"]) == ("invoke_agent boss", "paused")
    assert {each.context.trace_id for each in everything} == {root.context.trace_id}
    assert {each.parent.span_id for each in everything if each.parent} <= {
        each.context.span_id for each in everything
    }
    assert spans.named("invoke_agent clerk")[0].parent.span_id == root.context.span_id
    assert "wakeline.approval_decided" in [event.name for each in everything for event in each.events]


async def test_failures_are_told_by_their_kind_alone(spans, serve, client):
    @tool(effect="read")
    def refuse() -> str:
        raise ToolError("secret")

    @tool(timeout=0.01)
    async def hang() -> str:
        await asyncio.Event().wait()

    await serve(Agent("a", model=ScriptedModel([[call("refuse"), call("hang")]]), tools=[refuse, hang]))
    await outcome(client, "a", "go")
    await spans.ended("invoke_agent")

    assert {each.name: each.attributes["error.type"] for each in spans.named() if not each.status.is_ok} == {
        "execute_tool refuse": "error",
        "execute_tool hang": "unknown",
        "chat scripted": "provider_permanent",
        "invoke_agent a": "provider_permanent",
    }
    assert "secret" not in "".join(each.to_json() for each in spans.named())


async def test_a_cancel_ends_the_spans_in_flight(spans, serve, client):
    await serve(Agent("a", model=(model := HeldEcho())))
    await client.send("a", "hold", session="s")
    await model.reached.wait()
    await client.cancel("s")

    assert [each.attributes["wakeline.status"] for each in await spans.ended("", 2)] == ["cancelled"] * 2


async def test_a_run_that_is_not_sampled_stays_so_in_its_children(monkeypatch, serve, client):
    spans = Recorder(monkeypatch, sampler=ParentBased(ALWAYS_OFF))
    await serve(Agent("boss", model=calling(call("x", task="t")), delegates=["x"]), Agent("x", model=echo()))
    await outcome(client, "boss", "go", session="s")
    (child,) = await logged(client, "s", "child_started")
    (own,), (childs,) = [await logged(client, each, "run_started") for each in ("s", child.child)]

    assert own.traceparent[:35] == childs.traceparent[:35]
    assert spans.named() == []


async def test_each_door_takes_a_traceparent(serve, client, gateway, raw, url, namespace):  # noqa: F811
    await serve(Agent("a", model=echo()))
    http, prompt = await gateway(), {"agent": "a", "text": "x"}
    await http.post("/v1/sessions/http/prompts", json=prompt, headers={"traceparent": TRACEPARENT})
    await http.post("/v1/sessions/odd/prompts", json=prompt, headers={"traceparent": "odd"})
    await raw.xadd(f"{namespace}:prompts", prompt | {"session": "stream", "traceparent": TRACEPARENT})
    await raw.xadd(f"{namespace}:prompts", prompt | {"session": "bad", "traceparent": "odd"})
    span = trace.SpanContext(int(TRACE, 16), int(SPAN, 16), False, trace.TraceFlags(1))
    with SyncClient(url, namespace=namespace) as blocking, trace.use_span(trace.NonRecordingSpan(span)):
        blocking.send("a", "x", session="sync")
    results = {each["session"]: each for each in await entries(raw, f"{namespace}:results", 2)}

    for session, traceparent in {
        "http": TRACEPARENT,
        "stream": TRACEPARENT,
        "sync": TRACEPARENT,
        "odd": None,
    }.items():
        assert (await until_logged(client, session, "run_started"))[0].traceparent == traceparent
    assert "`traceparent` is 'odd'" in results["bad"]["failure_message"]


@pytest.mark.parametrize(
    ("text", "read"),
    [
        (f" {TRACEPARENT}\t", TRACEPARENT),
        (f"cc-{TRACE}-{SPAN}-01-later", TRACEPARENT),
        (f"{TRACEPARENT}-later", None),
        (f"ff-{TRACE}-{SPAN}-01", None),
        (TRACEPARENT.upper(), None),
        (f"00-{'0' * 32}-{SPAN}-01", None),
        (f"00-{TRACE}-{'0' * 16}-01", None),
    ],
)
def test_a_traceparent_is_read_as_the_standard_says(text, read):
    assert traceparent_in(text) == read


EXPORTING = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
"""


@pytest.mark.parametrize("processes", [1, 2])
async def test_a_takeover_stays_in_the_trace_and_a_stopping_worker_exports(
    tmp_path, real_url, namespace, client, processes
):
    received = []

    async def collect(request):
        export = ExportTraceServiceRequest.FromString(await request.read())
        received.extend(
            span for each in export.resource_spans for scope in each.scope_spans for span in scope.spans
        )
        return web.Response(content_type="application/x-protobuf")

    runner = web.ServerRunner(web.Server(collect))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    (tmp_path / "app.py").write_text(EXPORTING + APP)
    command = (tmp_path, "worker", "app.py", "--url", real_url, "--namespace", namespace)
    otel = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{runner.addresses[0][1]}",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    try:
        async with launched(*command, "--lease", 1, **otel) as doomed:
            run = await client.send("shop", "wait", session="s")
            await doomed.says("Working on")
        (tmp_path / "go").touch()
        async with launched(*command, "--processes", processes, **otel) as heir:
            await run.result(30)
            await heir.says("Ready")
            heir.signal(signal.SIGTERM)
            assert await heir.end() == 0
    finally:
        await runner.cleanup()

    (started,) = await logged(client, "s", "run_started")
    assert {each.trace_id.hex() for each in received} == {started.traceparent[3:35]}
    assert sorted(each.name for each in received) == [
        "chat function",
        "execute_tool work",
        "invoke_agent shop",
    ]


async def test_a_workflows_steps_and_children_are_below_its_run(spans, serve, client):
    await serve(*Orders().agents)
    await parked(client)
    await client.cancel("s")
    await until(lambda: any(each.attributes.get("wakeline.status") == "cancelled" for each in spans.named()))

    runs, steps = spans.named("invoke_agent a"), spans.named("execute") + spans.named("invoke_agent shouter")
    noted = [event for run in runs for event in run.events]
    assert len(steps) == 4
    assert {each.parent.span_id for each in steps} <= {each.context.span_id for each in runs}
    assert len({each.context.trace_id for each in spans.named()}) == 1
    names = [each.attributes["wakeline.step"] for each in noted if each.name == "wakeline.step_scheduled"]
    assert names == [*STEPS, "call:refund#1"]
    assert {"wakeline.step_cancelled", "wakeline.workflow_cancelled"} <= {each.name for each in noted}


async def test_a_tools_retry_is_a_span_event_between_two_spans(spans, serve, client):
    (gate := asyncio.Event()).set()
    await serve(Agent("a", model=calling(call("fetch")), tools=[flaky(gate)]))
    await outcome(client, "a", "go")
    await until(lambda: any(each.attributes.get("wakeline.status") == "succeeded" for each in spans.named()))

    assert [each.attributes.get("error.type") for each in spans.named("execute_tool")] == ["error", None]
    assert [each.name for run in spans.named("invoke") for each in run.events] == ["wakeline.tool_retrying"]
