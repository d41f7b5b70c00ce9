import pytest

from tests.dashboards.timeline import PerMinute, Phase, run, without
from tests.support.programs import SHIPPED, read_yaml

pytestmark = pytest.mark.programs

RULES = "vllm-only.yml"
STEP = 5


def vllm(pod="a", *, accept_length=4.0, hit_rate=0.8, k=5, load=1.0, engine=0):
    """At full load, 60 requests of 1,000 tokens and 6,000 drafts a minute."""
    counters = {
        "spec_decode_num_drafts_total{": 6000,
        "spec_decode_num_draft_tokens_total{": 6000 * k,
        "spec_decode_num_accepted_tokens_total{": 6000 * (accept_length - 1),
        "prefix_cache_queries_total{": 60_000,
        "prefix_cache_hits_total{": 60_000 * hit_rate,
        'prompt_tokens_by_source_total{source="local_cache_hit",': 60_000 * hit_rate,
        'prompt_tokens_by_source_total{source="local_compute",': 60_000 * (1 - hit_rate),
        'request_success_total{finished_reason="stop",': 60,
    }
    labels = f'job="vllm",instance="{pod}",model_name="m",engine="{engine}"'
    return {f"vllm:{name}{labels}}}": PerMinute(round(growth * load, 3)) for name, growth in counters.items()}


USUAL = Phase(360, vllm())
FAULTS = {
    "VllmDrafterDead": {"accept_length": 1.1},
    "VllmAcceptLengthFell": {"accept_length": 1.47},
    "VllmHitRateFell": {"hit_rate": 0.2},
}


def test_every_alert_has_its_stories():
    (group,) = read_yaml(SHIPPED / "prometheus/rules" / RULES)["groups"]
    assert {rule["alert"] for rule in group["rules"] if "alert" in rule} == set(FAULTS)


@pytest.mark.parametrize("alert", FAULTS)
def test_one_fault_raises_one_alert(tmp_path, alert):
    fault = vllm(**FAULTS[alert])
    fires = [USUAL, Phase(15, fault), Phase(40, fault, (alert,))]
    stories = {
        "firing, then healthy": [*fires, Phase(20, vllm())],
        "after a rollout": [USUAL, Phase(55, vllm("b", **FAULTS[alert]), (alert,))],
        "idle": [USUAL, Phase(60, vllm(load=0))],
        "too little traffic": [USUAL, Phase(60, vllm(load=0.01, **FAULTS[alert]))],
        "counter reset": [*fires, Phase(5, {}, (alert,)), Phase(50, fault, (alert,))],
        "counter reset when healthy": [USUAL, Phase(5, {}), Phase(60, vllm())],
        "series missing": [USUAL, Phase(60, without(fault, "accepted", "hit"))],
    }
    run(tmp_path, RULES, stories, STEP)


def test_healthy_servers_with_low_figures(tmp_path):
    queueing = vllm() | {name: PerMinute(600_000) for name in vllm() if "queries" in name}
    stories = {
        "one draft token": [Phase(400, vllm(accept_length=1.25, k=1))],
        "always weak": [Phase(400, vllm(accept_length=1.35, hit_rate=0))],
        "new traffic": [USUAL, Phase(60, vllm(accept_length=1.8, hit_rate=0.5))],
        "little to lose": [Phase(360, vllm(hit_rate=0.1)), Phase(60, vllm(hit_rate=0.01))],
        "lookups counted again in the queue": [USUAL, Phase(60, queueing)],
        "one engine's traffic is hard": [Phase(60, vllm() | vllm(engine=1, accept_length=1.2))],
    }
    run(tmp_path, RULES, stories, STEP)


def test_hit_rate_before_vllm_counted_tokens_by_source(tmp_path):
    usual, fallen = (without(vllm(hit_rate=rate), "by_source") for rate in (0.8, 0.2))
    run(tmp_path, RULES, {"fell": [Phase(360, usual), Phase(55, fallen, ("VllmHitRateFell",))]}, STEP)
