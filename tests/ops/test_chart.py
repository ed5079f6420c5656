"""What the Helm chart renders. test_chart_processes.py starts its containers' commands."""

import copy
import json
import re
import shutil
import tomllib

import kubernetes_validate
import pytest
import yaml

from tests.ops.chart import (
    CHART,
    EVERYTHING,
    LEAST,
    NAMESPACE,
    container_of,
    helm,
    pod_of,
    rendered,
    template,
    trigger_of,
    variables_of,
)
from tests.ops.stack import OPS, ROOT, RULES, dashboards
from wakeline import Limits
from wakeline.cli.serving import gateway
from wakeline.cli.serving.worker_process import stop_seconds
from wakeline.cli.serving.worker_settings import WorkerSettings
from wakeline.gateway.settings import Settings
from wakeline.workers.worker import DEFAULT_CONCURRENCY, DEFAULT_DRAIN_SECONDS

ABOUT = yaml.safe_load((CHART / "Chart.yaml").read_text())
COMPONENTS = ("worker", "gateway")
POD = {
    "labels": {"team": "tea", "app.kubernetes.io/component": "other"},
    "annotations": {"note": "a: b"},
    "serviceAccountName": "archive",
    "imagePullSecrets": [{"name": "registry"}],
    "nodeSelector": {"pool": "agents"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
    "volumes": [{"name": "authority", "secret": {"secretName": "authority"}}],
    "volumeMounts": [{"name": "authority", "mountPath": "/etc/authority"}],
}
CHANGED = {
    "WAKELINE_DRAIN": 600,
    "WAKELINE_GATEWAY_DRAIN": 60,
    "WAKELINE_BLOCKED_LOOP_SECONDS": 999,
    "WAKELINE_CONCURRENCY": 10,
    "WAKELINE_PROCESSES": 4,
    "WAKELINE_MAX_CACHE_BYTES": 1 << 30,
    "AWS_ALLOW_HTTP": True,
    "GREETING": 'Say "hello",\n{{ twice }}',
}


@pytest.fixture(scope="module")
def least():
    return rendered(LEAST)


@pytest.fixture(scope="module")
def most():
    return rendered(EVERYTHING | {"env": CHANGED, "pod": POD, "worker": {"secret": "models"}})


def test_helm_finds_no_fault_and_the_version_is_the_project_s():
    done = helm("lint", "--strict", CHART, values=EVERYTHING)

    assert done.returncode == 0, done.stdout
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert ABOUT["version"] == ABOUT["appVersion"] == version


def test_the_objects_fit_the_schemas_of_the_oldest_and_the_newest_kubernetes(least, most):
    oldest, newest = re.search(r"\d+\.\d+", ABOUT["kubeVersion"])[0], kubernetes_validate.latest_version()
    custom = {name for name, each in most.items() if re.search("coreos|keda", each["apiVersion"])}
    for version, objects in ((oldest, least), (newest, most)):
        for name in objects.keys() - custom:
            assert kubernetes_validate.validate(objects[name], version, strict=True) in version

    assert {name.partition("/")[0] for name in custom} == {"PodMonitor", "PrometheusRule", "ScaledObject"}
    assert not custom & least.keys()


def test_without_gateways_nothing_refers_to_one():
    objects = rendered(EVERYTHING | {"gateway": {"enabled": False}})

    assert [name for name in objects if "gateway" in name] == []


def test_each_selector_finds_its_own_pods_and_no_others(most):
    selectors = {
        name: each["spec"]["selector"] for name, each in most.items() if "selector" in each.get("spec", ())
    }
    assert len(selectors) == 7
    for name, selector in selectors.items():
        wanted = selector.get("matchLabels", selector).items()
        found = [each for each in COMPONENTS if wanted <= pod_of(most, each)["metadata"]["labels"].items()]
        assert found == [name.rpartition("-")[2]]


def test_the_defaults_are_the_programs_own(least):
    defaults = {
        "WAKELINE_CONCURRENCY": DEFAULT_CONCURRENCY,
        "WAKELINE_DRAIN": DEFAULT_DRAIN_SECONDS,
        "WAKELINE_GATEWAY_DRAIN": Settings.of().drain_seconds,
        "WAKELINE_BLOCKED_LOOP_SECONDS": Limits().blocked_loop_seconds,
        "WAKELINE_PORT": Settings.of().port,
    }
    variables = variables_of(container_of(least, "worker"))

    assert {name: int(variables[name]) for name in defaults} == defaults


def test_kubernetes_waits_longer_than_the_programs_do(least, most):
    for objects in (least, most):
        worker, front = (container_of(objects, each) for each in COMPONENTS)
        given = {name: int(value) for name, value in variables_of(worker).items() if value.isdecimal()}
        grace = {each: pod_of(objects, each)["spec"]["terminationGracePeriodSeconds"] for each in COMPONENTS}
        probe, hook_seconds = worker["livenessProbe"], front["lifecycle"]["preStop"]["sleep"]["seconds"]

        # A parent gives its children 1 s more, and a forced exit may take 0.5 s.
        assert grace["worker"] > stop_seconds(WorkerSettings(drain=given["WAKELINE_DRAIN"])) + 1.5
        assert (
            grace["gateway"] > hook_seconds + given["WAKELINE_GATEWAY_DRAIN"] + gateway._CLOSING_SECONDS + 0.5
        )
        assert (probe["failureThreshold"] - 1) * probe["periodSeconds"] > given[
            "WAKELINE_BLOCKED_LOOP_SECONDS"
        ]


@pytest.mark.parametrize("component", COMPONENTS)
def test_a_pod_runs_as_the_image_s_user_and_can_write_only_to_tmp(least, component):
    pod, container = pod_of(least, component)["spec"], container_of(least, component)
    image_user = re.findall(r"(?m)^USER (.*)", (OPS / "Dockerfile").read_text())[-1]

    assert pod["securityContext"]["runAsUser"] == pod["securityContext"]["fsGroup"] == int(image_user)
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert [each["mountPath"] for each in container["volumeMounts"]] == ["/tmp"]
    assert pod["automountServiceAccountToken"] is pod["enableServiceLinks"] is False


def test_a_cluster_may_assign_the_ids_itself():
    objects = rendered(LEAST | {"pod": {"securityContext": {"runAsUser": None, "fsGroup": None}}})
    context = pod_of(objects, "worker")["spec"]["securityContext"]

    assert context["runAsNonRoot"]
    assert not context.keys() & {"runAsUser", "fsGroup"}


@pytest.mark.parametrize("component", COMPONENTS)
def test_each_components_pods_are_spread_over_nodes_where_there_is_room(least, component):
    apart = pod_of(least, component)["spec"]["affinity"]["podAntiAffinity"]
    [preference] = apart["preferredDuringSchedulingIgnoredDuringExecution"]
    selector = least[f"Deployment/shop-{component}"]["spec"]["selector"]

    assert preference["podAffinityTerm"]["labelSelector"] == selector


@pytest.mark.parametrize(
    ("component", "secrets"), [("worker", ["wakeline", "models"]), ("gateway", ["wakeline"])]
)
def test_a_pod_gets_the_values_as_they_were_given(most, component, secrets):
    pod, container = pod_of(most, component), container_of(most, component)
    found, variables = pod["metadata"] | pod["spec"] | container, variables_of(container)

    assert found["labels"]["team"] == "tea"
    assert (found["volumes"][1:], found["volumeMounts"][1:]) == (POD["volumes"], POD["volumeMounts"])
    assert all(found[name] == POD[name] for name in POD.keys() - {"labels", "volumes", "volumeMounts"})
    assert "automountServiceAccountToken" not in found
    assert [each["secretRef"]["name"] for each in container["envFrom"]] == secrets
    assert (variables["WAKELINE_MAX_CACHE_BYTES"], variables["AWS_ALLOW_HTTP"]) == ("1073741824", "true")
    assert variables["GREETING"] == CHANGED["GREETING"]


def test_with_autoscaling_keda_alone_sets_the_number_of_workers(least, most):
    scaled = most["ScaledObject/shop-worker"]["spec"]

    assert "replicas" not in most[f"Deployment/{scaled['scaleTargetRef']['name']}"]["spec"]
    assert scaled["minReplicaCount"] == least["Deployment/shop-worker"]["spec"]["replicas"]
    assert float(trigger_of(most)["threshold"]) == 0.8 * 10 * 4


def test_a_query_of_your_own_needs_neither_the_rules_nor_a_gateway():
    autoscaling = EVERYTHING["autoscaling"] | {"query": 'max(wanted{pool="a"})'}
    values = {"autoscaling": autoscaling, "worker": {"replicas": 0}, "gateway": {"enabled": False}}

    assert trigger_of(rendered(LEAST | values))["query"] == autoscaling["query"]


def test_the_rules_are_those_of_the_one_file_and_read_only_their_namespace(most):
    groups, scope = copy.deepcopy(most["PrometheusRule/wakeline"]["spec"]), f'namespace="{NAMESPACE}"'
    for rule in (rule for group in groups["groups"] for rule in group["rules"]):
        assert rule["expr"].count(scope) == len(re.findall(r"wakeline_|\bup\b", rule["expr"]))
        rule["expr"] = rule["expr"].replace(f"{{{scope}}}", "").replace(f"{scope}, ", "")

    assert groups == yaml.safe_load(RULES.read_text())


def test_the_dashboards_are_those_of_the_one_folder(most):
    maps = [each for each in most.values() if each["kind"] == "ConfigMap"]

    assert [json.loads(text) for each in maps for text in each["data"].values()] == dashboards()
    assert all(each["metadata"]["labels"] == {"grafana_dashboard": "1"} for each in maps)


def test_a_package_holds_the_linked_files(tmp_path):
    assert helm("package", CHART, "--destination", tmp_path).returncode == 0
    [package] = tmp_path.iterdir()

    assert rendered(EVERYTHING, package) == rendered(EVERYTHING)


@pytest.mark.parametrize("link", ["rules.yml", "dashboards"])
def test_a_copy_that_lost_a_link_is_refused(tmp_path, link):
    shutil.copytree(CHART, tmp_path / "wakeline", ignore=shutil.ignore_patterns(link))

    assert "helm package" in template(EVERYTHING, tmp_path / "wakeline").stderr


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"image": ""}, "Set `image`"),
        ({"workers": {}}, "workers"),
        ({"worker": {"replica": 3}}, "replica"),
        ({"worker": {"resources": {"limit": {}}}}, "limit"),
        ({"env": {"WAKELINE_DRIAN": 60}}, "WAKELINE_DRIAN"),
        ({"env": {"WAKELINE_DRAIN": "1m"}}, "WAKELINE_DRAIN"),
        ({"env": {"WAKELINE_DRAIN": None}}, "WAKELINE_DRAIN"),
        ({"env": {"WAKELINE_TOKEN": "t0ken"}}, "WAKELINE_TOKEN"),
        ({"autoscaling": {"enabled": True}}, "Set autoscaling.prometheus"),
        ({"monitoring": {"enabled": False}}, "Set monitoring.enabled"),
        ({"worker": {"replicas": 0}, "gateway": {"enabled": False}}, "only a gateway reports"),
        ({"worker": {"replicas": 11}}, "raise autoscaling.maxReplicas"),
    ],
)
def test_a_mistake_in_the_values_is_named(changes, words):
    done = template(EVERYTHING | changes)

    assert done.returncode == 1
    assert words in done.stderr.partition("Error:")[2]


def test_env_takes_every_setting_but_the_token():
    schema = json.loads((CHART / "values.schema.json").read_text())
    listed = re.findall(r"`(WAKELINE_\w+)` \|", (ROOT / "docs/reference/settings.md").read_text())

    assert {*schema["properties"]["env"]["propertyNames"]["then"]["enum"], "WAKELINE_TOKEN"} == {*listed}
