"""The chart's containers as plain processes on a real Redis, and its scaling query on what they report."""

import contextlib
import signal

import httpx
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.ops.chart import (
    EVERYTHING,
    NAMESPACE,
    container_of,
    port_of,
    rendered,
    trigger_of,
    variables_of,
)
from tests.ops.test_alerts import play
from tests.support.servers import free_port
from tests.support.waiting import WAIT_SECONDS, logged, until
from tests.wakeline.cli.launching import launched

PROBES = ("startupProbe", "readinessProbe", "livenessProbe")


@pytest.fixture
def objects(namespace):
    places = {"WAKELINE_HOST": "127.0.0.1", "WAKELINE_METRICS_HOST": "127.0.0.1"}
    ports = {"WAKELINE_PORT": free_port(), "WAKELINE_METRICS_PORT": free_port()}
    return rendered(EVERYTHING | {"env": places | ports | {"WAKELINE_NAMESPACE": namespace}})


class Cluster:
    """Does by hand what the kubelet and the Prometheus Operator would do with the objects."""

    def __init__(self, objects, secrets, http, folder):
        self._objects, self._secrets, self._http, self._folder = objects, secrets, http, folder

    @contextlib.asynccontextmanager
    async def running(self, component):
        container, variables = container_of(self._objects, component), {}
        assert container["command"] == ["wakeline"]
        for source in container["envFrom"]:
            variables |= self._secrets[source["secretRef"]["name"]]
        async with launched(
            self._folder, *container["args"], **variables | variables_of(container)
        ) as command:
            await command.says("Ready")
            yield command

    def address(self, component, port):
        return f"http://127.0.0.1:{port_of(container_of(self._objects, component), port)}"

    async def probes(self, component):
        asked = [container_of(self._objects, component)[name]["httpGet"] for name in PROBES]
        answers = [
            await self._http.get(self.address(component, each["port"]) + each["path"]) for each in asked
        ]
        # Any other path of a worker's port gives the metrics, with a 200.
        assert {each.headers["content-type"] for each in answers} == {"application/json"}
        return [each.status_code for each in answers]

    async def scrape(self, component):
        """The series, with the labels that the monitor gives them."""
        [endpoint] = self._objects[f"PodMonitor/shop-{component}"]["spec"]["podMetricsEndpoints"]
        headers = {}
        if key := endpoint.get("authorization", {}).get("credentials"):
            headers["Authorization"] = f"Bearer {self._secrets[key['name']][key['key']]}"
        page = await self._http.get(
            self.address(component, endpoint["port"]) + endpoint["path"], headers=headers
        )
        families = text_string_to_metric_families(page.raise_for_status().text)
        return {
            series(each.name, labels_of(self._objects, component) | each.labels): each.value
            for family in families
            for each in family.samples
            if family.type == "gauge"
        }


def labels_of(objects, component):
    [endpoint] = objects[f"PodMonitor/shop-{component}"]["spec"]["podMetricsEndpoints"]
    own = {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"]}
    return {"namespace": NAMESPACE, "instance": component} | own


def series(name, labels):
    return name + "{" + ",".join(f'{label}="{value}"' for label, value in labels.items()) + "}"


def check(objects, folder, query, *cases):
    """Each case has the values of series, and the query's value under the chart's rules, or None."""
    (folder / "rules.yml").write_text(yaml.safe_dump(objects["PrometheusRule/wakeline"]["spec"]))
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": f"{value}+0x3"} for name, value in values.items()],
            "promql_expr_test": [
                {
                    "expr": query,
                    "eval_time": "3m",
                    "exp_samples": [{"labels": "{}", "value": expected}] * (expected is not None),
                }
            ],
        }
        for values, expected in cases
    ]
    play(folder, tests, folder / "rules.yml")


async def test_a_pool_starts_from_zero_serves_a_prompt_and_drains(objects, real_url, client, tmp_path):
    secrets = {"wakeline": {"WAKELINE_URL": real_url, "WAKELINE_TOKEN": "t0ken"}}
    [service_port] = objects["Service/shop-gateway"]["spec"]["ports"]

    async def send(session, text):
        url = f"{cluster.address('gateway', service_port['targetPort'])}/v1/sessions/{session}/prompts"
        answer = await http.post(
            url, json={"agent": "shop", "text": text}, headers={"Authorization": "Bearer t0ken"}
        )
        answer.raise_for_status()

    async with httpx.AsyncClient(timeout=WAIT_SECONDS) as http:
        cluster = Cluster(objects, secrets, http, tmp_path)
        async with cluster.running("gateway") as gateway:
            assert await cluster.probes("gateway") == [200, 200, 200]
            idle = await cluster.scrape("gateway")
            await send("first", "hello")
            no_worker = await cluster.scrape("gateway")

            async with cluster.running("worker") as worker:
                assert await cluster.probes("worker") == [200, 200, 200]
                await until(lambda: logged(client, "first", "run_succeeded"))
                await send("second", "wait")
                await worker.says("Working on wait")

                async def one_held():
                    values = await cluster.scrape("gateway") | await cluster.scrape("worker")
                    total = sum(
                        value
                        for name, value in values.items()
                        if "sessions_held" in name or "backlog_sessions" in name
                    )
                    return total == 1 and values

                busy = await until(one_held)
                worker.signal(signal.SIGTERM)
                await worker.says("Draining")
                assert await cluster.probes("worker") == [503, 503, 200]
                (tmp_path / "go").touch()
                assert await worker.end() == 0

            gateway.signal(signal.SIGTERM)
            assert await gateway.end() == 0

    assert [each.outcome for each in await logged(client, "second", "tool_executed")] == ["ok"]
    check(objects, tmp_path, trigger_of(objects)["query"], (idle, 0), (no_worker, 1), (busy, 1))


def test_the_scaling_query_counts_a_backlog_once_and_gives_nothing_while_redis_is_away(objects, tmp_path):
    def reported(instance, namespace=NAMESPACE, backlog=0, stranded=0, **held):
        labels = {"namespace": namespace, "instance": instance}
        of_agent = {"backlog_sessions": backlog, "stranded_sessions": stranded}
        return {
            series(f"wakeline_{name}", labels | {"agent": "a"}): value for name, value in of_agent.items()
        } | {
            series(f"wakeline_{name}", labels): value
            for name, value in ({"prompts_unread": 0} | held).items()
        }

    two_workers = reported("1", backlog=7, sessions_held=64) | reported("2", backlog=7, sessions_held=60)
    check(
        objects,
        tmp_path,
        trigger_of(objects)["query"],
        (two_workers | reported("3", namespace="other", backlog=1000), 7 + 64 + 60),
        (reported("gateway", backlog=500, stranded=500), 1),
        ({series("wakeline_sessions_held", {"namespace": NAMESPACE}): 3}, None),
    )


def test_a_target_of_either_monitor_that_is_down_fires_the_alert(objects, tmp_path):
    down = {series("up", labels_of(objects, component)): 0 for component in ("worker", "gateway")}

    check(objects, tmp_path, 'count(ALERTS{alertname="WakelineTargetDown", alertstate="firing"})', (down, 2))
