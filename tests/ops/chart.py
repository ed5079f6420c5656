"""The Helm chart, as the real `helm` renders it."""

import json
import subprocess
import tempfile

import yaml

from tests.ops.stack import OPS
from tests.support.servers import need_server

CHART = OPS / "helm/wakeline"
NAMESPACE = "tea"
LEAST = {"image": "shop:1"}
EVERYTHING = LEAST | {
    "monitoring": {"enabled": True, "labels": {"release": "metrics"}},
    "dashboards": {"enabled": True},
    "autoscaling": {"enabled": True, "prometheus": "http://prometheus:9090"},
}


def helm(*arguments, values=None):
    """It knows of no cluster, and of none of a developer's own settings."""
    command = [need_server("helm"), *arguments, *(("--values", "-") if values else ())]
    with tempfile.TemporaryDirectory() as home:
        variables = {"HOME": home, "KUBECONFIG": "/dev/null"}
        return subprocess.run(
            command, input=json.dumps(values), env=variables, capture_output=True, text=True
        )


def template(values, chart=CHART):
    return helm("template", "shop", chart, "--namespace", NAMESPACE, values=values)


def rendered(values, chart=CHART):
    """The objects, by `KIND/NAME`."""
    done = template(values, chart)
    assert done.returncode == 0, done.stderr
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in yaml.safe_load_all(done.stdout)}


def pod_of(objects, component):
    return objects[f"Deployment/shop-{component}"]["spec"]["template"]


def container_of(objects, component):
    [container] = pod_of(objects, component)["spec"]["containers"]
    return container


def variables_of(container):
    return {each["name"]: each["value"] for each in container["env"]}


def port_of(container, name):
    [number] = [each["containerPort"] for each in container["ports"] if each["name"] == name]
    return number


def trigger_of(objects):
    [trigger] = objects["ScaledObject/shop-worker"]["spec"]["triggers"]
    return trigger["metadata"]
