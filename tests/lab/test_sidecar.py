"""`specwatch serve` beside real vLLM."""

import json

import pytest

from tests.lab.cases import case
from tests.lab.scenarios import EXACT_FLAGS, SHORT_CONTEXT
from tests.lab.users import busy
from tests.support.command import running
from tests.support.processes import free_port, wait_until
from tests.support.programs import monitoring

pytestmark = pytest.mark.lab

K = 4
# Dummy weights write noise, so only the cache of the hybrids can be sound.
CACHE_CHECKS = ("block-blowup", "cache-miss")


def settled(sidecar, *checks):
    """The trouble of these checks, or of all, once none of them is waiting for a probe."""

    def states():
        return {name: state for name, state in sidecar.states().items() if name in checks or not checks}

    wait_until(lambda: sidecar.value("specwatch_up") and "unknown" not in states().values(), seconds=330)
    return {name: state for name, state in states().items() if state not in ("ok", "skipped")}


@pytest.mark.exhaustive
def test_a_fault_reaches_a_webhook_and_resolves_when_the_server_is_healthy_again(lab):
    port = free_port()
    server = lab.start("lcm-13824", port=port)
    with running("serve", server.url) as sidecar, monitoring(sidecar.port) as stack:
        alert = stack.wait_for("SpecwatchBlockBlowup", "firing", seconds=300)
        assert settled(sidecar, *CACHE_CHECKS) == {"block-blowup": "regressed"}
        assert "13824" in json.dumps(alert["annotations"]).replace(",", "")

        lab.start("lcm-fixed", port=port)
        stack.wait_for("SpecwatchBlockBlowup", "resolved", seconds=300)
        assert settled(sidecar, *CACHE_CHECKS) == {}
        assert sidecar.value("specwatch_hit_alignment_tokens") == 1536


@pytest.mark.parametrize(
    ("checks", "trouble"),
    [
        case("dflash-misread", (), {"accept-collapse": "regressed"}),
        case("hybrid-lcm", CACHE_CHECKS, {"block-blowup": "regressed"}),
        case("lcm-13824", CACHE_CHECKS, {"block-blowup": "regressed"}),
        *(case(name, (), {}) for name in ("eagle3", "ngram", "plain")),
        *(case(name, CACHE_CHECKS, {}) for name in ("lcm-fixed", "lcm-harmless", "hybrid", "hybrid-matched")),
    ],
)
def test_it_shows_the_same_verdicts_as_check(server, checks, trouble):
    with busy(server.url), running("serve", server.url, *SHORT_CONTEXT) as sidecar:
        assert settled(sidecar, *checks) == trouble


@pytest.mark.parametrize((), [case("dflash"), case("dflash", flags=EXACT_FLAGS)])
def test_users_figures_leave_out_the_probes(server, tmp_path):
    (tmp_path / "config.yaml").write_text("probes_off: [fixed]")
    with running("serve", server.url, *SHORT_CONTEXT, "--config", tmp_path / "config.yaml") as sidecar:
        wait_until(lambda: sidecar.value("specwatch_up"))
        with busy(server.url) as users:
            assert settled(sidecar) == {}
        wait_until(lambda: sidecar.value("specwatch_user_requests_total") == users.requests)
        probes = sidecar.report().cost
        accepted, drafts = (
            sidecar.value(f"specwatch_user_{name}_total") for name in ("accepted_tokens", "drafts")
        )

    print(users, probes, f"exported: {accepted} accepted in {drafts} drafts")
    assert users.accept_length < 1.5
    assert drafts == pytest.approx(users.steps, rel=0.02)
    assert accepted == pytest.approx(users.accepted_tokens, abs=K * probes["requests"])
    # Left in, the probes would have been far outside that.
    assert probes["output_tokens"] > 3 * K * probes["requests"]
