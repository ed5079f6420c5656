"""What can be checked of the container files without a container engine."""

import re
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import httpx
import pytest
import yaml
from obstore.store import from_url

from ops.provide_server import PROGRAMS
from tests.ops.stack import OPS, ROOT, SECRETS, compose_config, healthy_s3, on_the_host, services
from wakeline.gateway.settings import Settings
from wakeline.workers.worker import DEFAULT_DRAIN_SECONDS

DOCKERFILE = (OPS / "Dockerfile").read_text()


def test_no_service_is_root_or_open_to_other_machines():
    image_user = re.findall(r"(?m)^USER (.*)", DOCKERFILE)[-1]
    assert sorted(services()) == ["gateway", "grafana", "prometheus", "redis", "s3", "worker"]
    for service in services().values():
        assert (image_user if "build" in service else service["user"]) not in ("0", "root")
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    done = compose_config({other: value for other, value in SECRETS.items() if other != name})

    assert (done.returncode, name in done.stderr) == (1, True)


def test_a_stopping_process_has_time_to_drain():
    needed = {"worker": DEFAULT_DRAIN_SECONDS + 12, "gateway": Settings.of().drain_seconds + 3}
    for name, seconds in needed.items():
        assert int(services()[name]["stop_grace_period"].removesuffix("s")) >= seconds


def test_the_services_find_their_files_and_each_other():
    def read(service, path):
        return yaml.safe_load(on_the_host(service, path).read_text())

    for service in services().values():
        assert all(Path(each["source"]).exists() for each in service.get("volumes", ()) if "bind" in each)
    worker, gateway, prometheus, grafana = map(services().get, ("worker", "gateway", "prometheus", "grafana"))
    assert on_the_host("worker", f"/app/{worker['command'][1]}").is_file()

    settings = read("prometheus", "/etc/prometheus/prometheus.yml")
    workers, gateways = settings["scrape_configs"]
    [by_name] = workers["dns_sd_configs"]
    assert (by_name["names"], by_name["port"]) == (
        ["worker"],
        int(worker["environment"]["WAKELINE_METRICS_PORT"]),
    )
    assert gateways["static_configs"] == [{"targets": [f"gateway:{Settings.of().port}"]}]
    assert gateway["ports"][0]["target"] == Settings.of().port
    assert gateways["authorization"]["credentials_file"] == prometheus["secrets"][0]["target"]

    [source] = read("grafana", "/etc/grafana/provisioning/datasources/prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{prometheus['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == settings["global"]["scrape_interval"]
    [provider] = read("grafana", "/etc/grafana/provisioning/dashboards/wakeline.yml")["providers"]
    home = on_the_host("grafana", grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home in on_the_host("grafana", provider["options"]["path"]).glob("*.json")


def test_the_s3_server_is_the_tested_release_and_keeps_its_keyless_parts_to_itself():
    s3 = services()["s3"]
    flags = dict(flag.split("=") for flag in s3["command"] if "=" in flag)

    assert s3["image"] == f"chrislusf/{PROGRAMS['weed'].replace('=', ':')}"
    assert (flags["-ip.bind"], flags["-s3.ip.bind"]) == ("127.0.0.1", "0.0.0.0")
    assert [(each["type"], each["target"]) for each in s3["volumes"]] == [("volume", flags["-dir"])]


async def test_workers_and_the_gateway_reach_the_bucket_and_strangers_do_not(tmp_path, monkeypatch):
    url = services()["worker"]["environment"]["WAKELINE_ARCHIVE"]
    [port] = services()["s3"]["ports"]
    async with healthy_s3(tmp_path / "s3") as endpoint:
        for name, stored_before in (("worker", []), ("gateway", ["worker"])):
            variables = services()[name]["environment"]
            assert services()[name]["depends_on"]["s3"]["condition"] == "service_healthy"
            assert variables["AWS_ENDPOINT_URL"] == f"http://s3:{port['target']}"
            with monkeypatch.context() as patch:
                for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ALLOW_HTTP"):
                    patch.setenv(key, variables[key])
                patch.setenv("AWS_ENDPOINT_URL", endpoint)
                store = from_url(url)
            # A list comes first, since a put would make a missing bucket.
            assert [each["path"] for each in store.list().collect()] == stored_before
            store.put(name, b"content", mode="create")
            assert store.get(name).bytes() == b"content"
        assert httpx.get(f"{endpoint}/{url.removeprefix('s3://')}/worker").status_code == 403


def test_the_files_that_the_image_copies_are_enough(tmp_path):
    let_in = re.findall(r"(?m)^!(.*)", (OPS / "Dockerfile.dockerignore").read_text())
    for line in re.findall(r"(?m)^COPY (?!--from)(.*)", DOCKERFILE):
        *sources, target = line.split()
        assert set(sources) <= set(let_in)
        for source in map(ROOT.joinpath, sources):
            if source.is_dir():
                shutil.copytree(source, tmp_path / target, symlinks=True)
            else:
                shutil.copy(source, tmp_path / target)

    project = tomllib.loads((tmp_path / "pyproject.toml").read_text())["project"]
    assert (tmp_path / project["readme"]).is_file()
    [extras] = project["optional-dependencies"][re.search(r'pip install .*"\.\[(\w+)\]"', DOCKERFILE)[1]]
    assert {"archive", "gateway"} <= set(re.findall(r"\w+", extras))
    assert re.search(r'ENTRYPOINT \["(\w+)"\]', DOCKERFILE)[1] in project["scripts"]
    assert all(each.resolve(strict=True).is_relative_to(tmp_path) for each in tmp_path.glob("wakeline/*"))
    # With -S, an editable install of this checkout cannot stand in for a missing file.
    libraries = {"PYTHONPATH": sysconfig.get_path("purelib")}
    command = [sys.executable, "-S", "-m", "wakeline", "worker", "--help"]
    assert "--metrics-port" in subprocess.check_output(command, cwd=tmp_path, env=libraries, text=True)
