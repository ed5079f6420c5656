"""The files of the stack in ops/, as their own programs read them."""

import contextlib
import functools
import json
import os
import re
import subprocess
from pathlib import Path

import yaml

from tests.support.s3 import local_flags, running
from tests.support.servers import need_program, need_server
from tests.support.waiting import until

ROOT = Path(__file__).resolve().parents[2]
OPS = ROOT / "ops"
RULES = OPS / "prometheus/rules.yml"
SECRETS = {
    "REDIS_PASSWORD": "r3d1s",
    "WAKELINE_TOKEN": "t0ken",
    "GRAFANA_PASSWORD": "gr4f4n4",
    "S3_SECRET": "s3cr3t",
}


def compose_config(variables):
    """A developer's own ops/.env is not read."""
    files = ("--file", OPS / "compose.yaml", "--env-file", "/dev/null")
    command = [need_server("docker-compose"), *files, "config", "--format", "json"]
    return subprocess.run(command, env=variables, capture_output=True, text=True)


@functools.cache
def services():
    done = compose_config(SECRETS)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def on_the_host(service, path):
    """The file that a service finds at this path, through its mounts."""
    [found] = [
        Path(mount["source"]) / Path(path).relative_to(mount["target"])
        for mount in services()[service]["volumes"]
        if Path(path).is_relative_to(mount["target"])
    ]
    return found


@contextlib.asynccontextmanager
async def healthy_s3(folder):
    """The stack's S3 server, but for its folder, addresses and ports. Yields its endpoint."""
    service = services()["s3"]
    program, *arguments = service["entrypoint"] + service["command"]
    need_program("curl")
    folder.mkdir()
    with local_flags(folder) as places:
        # Of two flags with one name, the last counts.
        command = [need_server(program), *arguments, *(f"-{name}={value}" for name, value in places.items())]
        ports = {":8333": f":{places['s3.port']}", ":8888": f":{places['filer.port']}"}
        _, script = service["healthcheck"]["test"]
        script = re.sub(r":\d+", lambda port: ports[port[0]], script).replace("$$", "$")

        def is_healthy():
            assert process.poll() is None, (folder / "server.log").read_text()
            return subprocess.run(["sh", "-c", script], env={"PATH": os.environ["PATH"]}).returncode == 0

        with running(command, folder, service["environment"]) as process:
            await until(is_healthy)
            assert is_healthy(), "It must stay healthy once the bucket is there."
            yield f"http://127.0.0.1:{places['s3.port']}"


def rules():
    return [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


def dashboards():
    return [json.loads(path.read_text()) for path in sorted((OPS / "grafana/dashboards").glob("*.json"))]


def panel_queries():
    """Pairs of a panel's title and one of its queries."""
    panels = [panel for board in dashboards() for panel in board["panels"]]
    return [(panel["title"], target["expr"]) for panel in panels for target in panel.get("targets", ())]
