"""`specwatch serve` beside real vLLM."""

import json
from contextlib import nullcontext

import pytest

from tests.lab.scenarios import EXACT_FLAGS
from tests.lab.users import busy
from tests.support.command import running
from tests.support.processes import free_port, wait_until
from tests.support.programs import monitoring

pytestmark = pytest.mark.lab
exhaustive = pytest.mark.exhaustive

# A long prompt takes a CPU half a minute, and other tests send one.
SHORTER = ("--long-context", 512)
K = 4


def settled(sidecar):
    """The trouble, once no check is waiting for a probe."""
    wait_until(
        lambda: sidecar.value("specwatch_up") and "unknown" not in sidecar.states().values(), seconds=330
    )
    return sidecar.trouble()


def test_a_fault_reaches_a_webhook_and_resolves_when_the_server_is_healthy_again(lab):
    port = free_port()
    server = lab.start("lcm-13824", port=port)
    with running("serve", server.url) as sidecar, monitoring(sidecar.port) as stack:
        alert = stack.wait_for("SpecwatchBlockBlowup", "firing", seconds=300)
        assert settled(sidecar) == {"block-blowup": "regressed"}
        assert "13824" in json.dumps(alert["annotations"]).replace(",", "")

        lab.start("lcm-fixed", port=port)
        stack.wait_for("SpecwatchBlockBlowup", "resolved", seconds=300)
        assert settled(sidecar) == {}
        assert sidecar.value("specwatch_hit_alignment_tokens") == 1536


@pytest.mark.parametrize("setting", ["busy", pytest.param("exact", marks=exhaustive)])
@pytest.mark.parametrize(
    ("scenario", "trouble"),
    [
        pytest.param("draft-misstrided", {"accept-collapse": "regressed"}, marks=exhaustive),
        pytest.param("ngram", {}, marks=exhaustive),
        pytest.param("plain", {}, marks=exhaustive),
        pytest.param("lcm-13824", {"block-blowup": "regressed"}, marks=exhaustive),
        ("hybrid-lcm", {"block-blowup": "regressed"}),
        *(
            pytest.param(name, {}, marks=exhaustive)
            for name in ("lcm-fixed", "lcm-harmless", "hybrid", "hybrid-matched")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_it_shows_the_same_verdicts_as_check(lab, scenario, trouble, setting):
    server = lab.start(scenario, *(EXACT_FLAGS if setting == "exact" else ()))
    with (
        busy(server.url) if setting == "busy" else nullcontext(),
        running("serve", server.url, *SHORTER) as sidecar,
    ):
        assert settled(sidecar) == trouble


@exhaustive
@pytest.mark.parametrize("flags", [(), EXACT_FLAGS], ids=["plain", "exact"])
def test_users_figures_leave_out_the_probes(lab, flags, tmp_path):
    server = lab.start("draft", *flags)
    (tmp_path / "config.yaml").write_text("probes_off: [fixed]")
    with running("serve", server.url, *SHORTER, "--config", tmp_path / "config.yaml") as sidecar:
        wait_until(lambda: sidecar.value("specwatch_up"))
        with busy(server.url) as users:
            assert settled(sidecar) == {}
        wait_until(lambda: sidecar.value("specwatch_user_requests_total") == users.requests)
        probes = sidecar.http.get("/api/status").json()["servers"][0]["report"]["cost"]
        accepted, drafts = (
            sidecar.value(f"specwatch_user_{name}_total") for name in ("accepted_tokens", "drafts")
        )

    print(users, probes, f"exported: {accepted} accepted in {drafts} drafts")
    assert users.accept_length < 1.5
    assert drafts == pytest.approx(users.steps, rel=0.02)
    assert accepted == pytest.approx(users.accepted_tokens, abs=K * probes["requests"])
    # Left in, the probes would have been far outside that.
    assert probes["output_tokens"] > 3 * K * probes["requests"]
