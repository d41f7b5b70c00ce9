"""URLs and pages that are not of one vLLM server."""

import pytest

from tests.support.command import check, specwatch
from tests.support.pages import page
from tests.support.programs import answering

ROUTER = 'vllm:num_requests_running{server="a"} 3.0\nvllm:healthy_pods_total{server="a"} 1.0\n'
LITELLM = '# TYPE litellm_requests_metric_total counter\nlitellm_requests_metric_total{model="m"} 4.0\n'
PROMETHEUS = '# TYPE prometheus_build_info gauge\nprometheus_build_info{version="3.5.0"} 1\n'


@pytest.mark.parametrize(
    ("text", "named"),
    [(ROUTER, "production-stack's router"), (LITELLM, "LiteLLM"), (PROMETHEUS, "specwatch audit")],
    ids=["router", "litellm", "prometheus"],
)
def test_each_is_named_with_the_command_to_use(text, named):
    with answering(lambda _: text.encode()) as port:
        live = specwatch("check", f"127.0.0.1:{port}")

    for done in (live, specwatch("check", "--metrics", "-", stdin=text)):
        assert done.returncode == 2
        assert named in done.stderr and "--discover" in done.stderr


def of_pod(name, **figures):
    return (
        page(**figures)
        .replace("{", f'{{instance="{name}",')
        .replace("start_time_seconds ", f'start_time_seconds{{instance="{name}"}} ')
    )


def test_a_dead_pod_on_a_federated_page_is_not_lost_in_the_sum():
    sound = [of_pod(f"10.0.0.{last}:8000") for last in range(1, 6)]
    text = "".join([*sound, of_pod("10.0.0.6:8000", by_position=(20, 0, 0))])
    with answering(lambda _: text.encode()) as port:
        live = check(f"127.0.0.1:{port}/federate?match[]=up")

    for found in (live, check("--metrics", "-", stdin=text)):
        assert found.trouble == {"accept-collapse": "regressed"}
        assert "on pod 10.0.0.6:8000" in found["accept-collapse"]["summary"]
    assert check("--metrics", "-", stdin="".join(sound)).status == 0
