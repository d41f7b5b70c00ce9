import json
import os
import re
import shutil
from pathlib import Path

import pytest

from tests.support.programs import ROOT, SHIPPED, output_of, program, read_yaml

pytestmark = pytest.mark.programs


def services(**variables):
    compose = (
        [program("docker-compose")] if shutil.which("docker-compose") else [program("docker"), "compose"]
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("VLLM_")}
    resolved = output_of(*compose, "config", "--format=json", cwd=ROOT, env=environment | variables)
    return json.loads(resolved)["services"]


def test_ports_are_published_on_loopback_only():
    assert {port.get("host_ip") for service in services().values() for port in service["ports"]} == {
        "127.0.0.1"
    }


def test_images_are_pinned():
    images = [service["image"] for service in services().values() if "build" not in service]
    images += re.findall(r"^FROM (\S+)", (ROOT / "Dockerfile").read_text(), re.MULTILINE)
    assert [image for image in images if not re.search(r":v?\d+\.\d+\.\d+", image)] == []


def test_every_configured_path_is_mounted():
    (provider,) = read_yaml(SHIPPED / "grafana/provisioning/dashboards/specwatch.yml")["providers"]
    found = services()
    wanted = {
        "prometheus": [found["prometheus"]["command"][0].removeprefix("--config.file=")],
        "alertmanager": [found["alertmanager"]["command"][0].removeprefix("--config.file=")],
        "grafana": [
            "/etc/grafana/provisioning/datasources/prometheus.yml",
            "/etc/grafana/provisioning/dashboards/specwatch.yml",
            f"{provider['options']['path']}/specwatch-fleet.json",
            found["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"],
        ],
    }
    for name, paths in wanted.items():
        mounts = {volume["target"]: Path(volume["source"]) for volume in found[name]["volumes"]}
        for path in map(Path, paths):
            assert (mounts[str(path.parent)] / path.name).is_file()


def test_the_services_name_each_other():
    prometheus = read_yaml(SHIPPED / "prometheus/prometheus.yml")
    (source,) = read_yaml(SHIPPED / "grafana/provisioning/datasources/prometheus.yml")["datasources"]
    named = {
        *prometheus["scrape_configs"][0]["static_configs"][0]["targets"],
        *prometheus["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"],
        source["url"].removeprefix("http://"),
    }
    assert named < {f"{name}:{service['ports'][0]['target']}" for name, service in services().items()}


@pytest.mark.parametrize(
    ("variables", "command"),
    [({}, "demo"), ({"VLLM_URL": ""}, "demo"), ({"VLLM_URL": "http://vllm:8000/$(echo x) y"}, "serve")],
)
def test_vllm_url_chooses_the_command(tmp_path, variables, command):
    echo = tmp_path / "specwatch"
    echo.write_text('#!/bin/sh\nprintf "%s\\n" "$1" "$VLLM_URL"\n')
    echo.chmod(0o755)
    service = services(**variables)["specwatch"]
    passed = {name: value for name, value in service["environment"].items() if value is not None}
    # `config` prints a dollar sign doubled, as a Compose file has it.
    environment = {name: value.replace("$$", "$") for name, value in passed.items()}
    script = service["command"][0].replace("$$", "$")
    printed = output_of(*service["entrypoint"], script, env=environment | {"PATH": f"{tmp_path}:/bin"})
    assert printed.splitlines() == [command, variables.get("VLLM_URL", "")]
