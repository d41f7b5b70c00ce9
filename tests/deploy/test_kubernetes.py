import re

import pytest
import yaml

from dashboards.settings import SPECWATCH_JOBS
from tests.support.programs import ROOT, SHIPPED, read_yaml

FOLDER = ROOT / "deploy/kubernetes"
DEPLOYMENT = read_yaml(FOLDER / "deployment.yaml")
CENTRAL = list(yaml.safe_load_all((FOLDER.parent / "central.yaml").read_text()))
POD = DEPLOYMENT["spec"]["template"]
(SIDECAR,) = POD["spec"]["initContainers"]


@pytest.mark.programs
@pytest.mark.parametrize("version", ["1.29", "1.35"])
def test_the_deployment_passes_the_strict_schema(version):
    from kubernetes_validate import validate  # Slow to import, and the other tests do without it.

    for manifest in (DEPLOYMENT, *CENTRAL):
        validate(manifest, version, strict=True)


def test_the_sidecar_can_neither_hold_vllm_back_nor_take_it_out_of_traffic():
    assert SIDECAR["restartPolicy"] == "Always"
    assert not {"startupProbe", "readinessProbe"} & set(SIDECAR)


def test_the_pod_monitor_finds_the_sidecar_under_a_job_that_the_rules_select():
    monitor = read_yaml(FOLDER / "podmonitor.yaml")
    assert monitor["spec"]["selector"]["matchLabels"].items() <= POD["metadata"]["labels"].items()
    assert monitor["spec"]["podMetricsEndpoints"][0]["port"] == SIDECAR["ports"][0]["name"]
    assert re.fullmatch(SPECWATCH_JOBS.split('"')[1], f"default/{monitor['metadata']['name']}")


def test_the_central_deployment_follows_its_own_service_and_is_scraped():
    service, _, central = CENTRAL
    pod = central["spec"]["template"]
    arguments = pod["spec"]["containers"][0]["args"]

    assert f"dns:{service['metadata']['name']}:{service['spec']['ports'][0]['port']}" in arguments
    assert service["spec"]["selector"].items() <= POD["metadata"]["labels"].items()
    assert (
        read_yaml(FOLDER / "podmonitor.yaml")["spec"]["selector"]["matchLabels"].items()
        <= pod["metadata"]["labels"].items()
    )


def test_the_operator_gets_the_same_rules():
    assert read_yaml(FOLDER / "prometheusrule.yaml")["spec"] == read_yaml(
        SHIPPED / "prometheus/rules/specwatch.yml"
    )


def test_the_kustomization_lists_every_manifest():
    listed = read_yaml(FOLDER / "kustomization.yaml")["resources"]
    assert {*listed, "kustomization.yaml"} == {path.name for path in FOLDER.iterdir()}
