"""The dashboards and the rules, on a real Prometheus that scrapes the compose file's processes."""

import asyncio
import contextlib
import math
import re
import subprocess

import httpx
import yaml

from ops.grafana.boards import BOARDS
from tests.ops.stack import (
    OPS,
    ROOT,
    RULES,
    SECRETS,
    dashboards,
    healthy_s3,
    on_the_host,
    panel_queries,
    rules,
    services,
)
from tests.support.servers import RedisServer, free_port, need_program
from tests.support.waiting import WAIT_SECONDS, outcome, until
from tests.wakeline.cli.launching import launched
from wakeline import Client
from wakeline.workers.metrics.pool_gauges import POOL_WIDE

APP = """
import asyncio
from wakeline import *
from wakeline.testing import FunctionModel, call

@tool(effect="read")
async def look() -> str:
    return "Found."

async def route(request):
    await asyncio.sleep(0.02)
    pick = "back" if "user: move" in request.messages[0].text else "none"
    return Reply((Text(pick),), usage=Usage(input_tokens=10, output_tokens=1))

def answer(request):
    yield "Well."
    if request.messages[-1].role != "tool":
        yield call("look")

states = [State("front", transitions=[Transition("back", when="asked to")]), State("back")]
model, router = FunctionModel(answer), FunctionModel(route, limits=RateLimits(concurrent_calls=9))
desk = Agent("desk", model=model, router=router, tools=[look], states=states, speculation=Speculation())
tick = Schedule("tick", cron="* * * * * *", agent=desk, text="stay")
unused = Webhook("crm", url="http://127.0.0.1:1", secret="AAAA")
"""
VARIABLES = {"$__rate_interval": "1m", "$__range": "1h", "$namespace": "wakeline", "$agent": ".*"}
SELECTOR = re.compile(r"(?<![\w:])(?:wakeline_\w+|up)\b(?:\{[^}]*\})?")


def test_the_files_are_those_that_the_source_gives():
    found = {path: path.read_text() for path in (OPS / "grafana/dashboards").iterdir()}

    assert found == {board.path.resolve(): board.json() for board in BOARDS}, "Run `python -m ops.grafana`."


def test_each_panel_has_a_unit_a_place_of_its_own_and_the_chosen_source():
    for board in dashboards():
        assert [each["name"] for each in board["templating"]["list"]] == ["datasource", "namespace", "agent"]
        cells = [
            (x, y)
            for place in (panel["gridPos"] for panel in board["panels"])
            for x in range(place["x"], place["x"] + place["w"])
            for y in range(place["y"], place["y"] + place["h"])
        ]
        assert sorted(cells) == [(x, y) for x in range(24) for y in range(len(cells) // 24)]
        for panel in (each for each in board["panels"] if each["type"] != "row"):
            assert panel["fieldConfig"]["defaults"]["unit"]
            assert {each["datasource"]["uid"] for each in (panel, *panel["targets"])} == {"${datasource}"}


def test_no_query_adds_a_pool_wide_gauge_up():
    for query in [query for _, query in panel_queries()] + [rule["expr"] for rule in rules()]:
        for operator, name in re.findall(r"(\w+)(?: by \([^)]*\) )?\((wakeline_\w+)", query):
            assert name not in POOL_WIDE or operator != "sum", query


@contextlib.contextmanager
def prometheus(folder, worker_ports, gateway_port):
    """With the committed settings, but for where things are and how often it looks. Yields its URL."""
    settings = yaml.safe_load((OPS / "prometheus/prometheus.yml").read_text())
    settings["global"] = dict.fromkeys(settings["global"], "1s")
    workers, gateways = settings["scrape_configs"]
    del workers["dns_sd_configs"]
    for job, ports in ((workers, worker_ports), (gateways, [gateway_port])):
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    gateways["authorization"]["credentials_file"] = "token"
    (folder / "token").write_text(SECRETS["WAKELINE_TOKEN"])
    (folder / RULES.name).symlink_to(RULES)
    (folder / "prometheus.yml").write_text(yaml.safe_dump(settings))
    address = f"127.0.0.1:{free_port()}"
    flags = ("--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}")
    with subprocess.Popen([need_program("prometheus"), *flags, "--log.level=warn"], cwd=folder) as process:
        try:
            yield f"http://{address}"
        finally:
            process.kill()


@contextlib.asynccontextmanager
async def pool(folder, worker_ports, gateway_port):
    """The compose file's Redis, S3 server, workers and gateway, on loopback. Yields Redis's URL."""

    def start(name, **places):
        service = services()[name]
        variables = {key: value for key, value in service["environment"].items() if value}
        url = variables["WAKELINE_URL"].replace("redis:6379", f"127.0.0.1:{server.port}")
        places |= {"WAKELINE_URL": url, "AWS_ENDPOINT_URL": s3_endpoint}
        return launched(folder, *service["command"], **variables | places)

    (folder / services()["worker"]["command"][1]).write_text(APP)
    _, config, *arguments = services()["redis"]["command"]
    with RedisServer(*arguments, config=on_the_host("redis", config).read_text()) as server:
        async with contextlib.AsyncExitStack() as stack:
            s3_endpoint = await stack.enter_async_context(healthy_s3(folder / "s3"))
            commands = [
                start("worker", WAKELINE_METRICS_HOST="127.0.0.1", WAKELINE_METRICS_PORT=str(port))
                for port in worker_ports
            ] + [start("gateway", WAKELINE_HOST="127.0.0.1", WAKELINE_PORT=str(gateway_port))]
            for command in [await stack.enter_async_context(each) for each in commands]:
                await command.says("Ready")
            password = SECRETS["REDIS_PASSWORD"]
            server.call("XADD", "wakeline:prompts", "*", "no", "agent", password=password)
            yield f"redis://:{password}@127.0.0.1:{server.port}"


async def values(http, query):
    for name, value in VARIABLES.items():
        query = query.replace(name, value)
    try:
        answer = await http.get("/api/v1/query", params={"query": query})
    except httpx.ConnectError:
        return []
    assert answer.status_code in (200, 503), f"{query}: {answer.text}"  # 503 while it starts.
    found = answer.json()["data"]["result"] if answer.is_success else []
    return [value for each in found if math.isfinite(value := float(each["value"][1]))]


def families_in(pages):
    """By the name of their series, without a histogram's suffixes."""
    return {name for page in pages for name in re.findall(r"(?m)^# TYPE (\w+)", page)}


async def test_every_query_finds_data_on_a_working_pool(tmp_path):
    *worker_ports, gateway_port = ports = [free_port() for _ in range(3)]
    panels = panel_queries()
    empty = {query for _, query in panels} | {"namespace:wakeline_slots_wanted:sum"}
    empty |= {selector for rule in rules() for selector in SELECTOR.findall(rule["expr"])}
    empty |= {'ALERTS{alertname="WakelineDeadEntries", alertstate="firing"}'}
    for variable in dashboards()[0]["templating"]["list"][1:]:
        selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        empty.add(f'count by ({label}) ({selector}) and on ({label}) {{{label}!=""}}')

    with prometheus(tmp_path, worker_ports, gateway_port) as address:
        token = {"Authorization": f"Bearer {SECRETS['WAKELINE_TOKEN']}"}
        async with (
            pool(tmp_path, worker_ports, gateway_port) as url,
            Client(url) as client,
            httpx.AsyncClient(base_url=address, headers=token, timeout=WAIT_SECONDS) as http,
        ):

            async def all_found():
                for text in ("stay", "move"):
                    assert (await outcome(client, "desk", text)).status == "succeeded"
                empty.difference_update([query for query in empty if await values(http, query)])
                await asyncio.sleep(0.5 if empty else 0)  # No sooner than Prometheus could know more.
                return not empty

            async def shows(title, value):
                return await values(http, next(query for name, query in panels if name == title)) == [value]

            async def all_three_report():
                return await values(http, "wakeline_dead_entries_waiting") == [1, 1, 1]

            await until(lambda: values(http, "wakeline_slots"))
            with contextlib.suppress(TimeoutError):
                await until(all_found)
            assert not empty
            await client.send("nobody", "It waits.")
            await until(all_three_report)
            await until(lambda: shows("Dead entries", 1))
            await until(lambda: shows("Backlog", 1))
            pages = [(await http.get(f"http://127.0.0.1:{port}/metrics")).text for port in ports]

    for page in pages:
        subprocess.run([need_program("promtool"), "check", "metrics"], input=page, text=True, check=True)
    exported = families_in(pages)
    names = {name for _, query in panels for name in re.findall(r"wakeline_\w+", query)}
    charted = {re.sub("_(bucket|count)$", "", name) for name in names}
    assert len(charted) >= 12 and charted <= exported
    first_cells = "".join(re.findall(r"(?m)^\| (`[^|]*)", (ROOT / "docs/reference/metrics.md").read_text()))
    assert {f"wakeline_{name}" for name in re.findall(r"`(\w+)`", first_cells)} == exported
