from contextlib import ExitStack

import pytest

from tests.support.processes import wait_until
from tests.support.programs import SHIPPED, answering, monitoring, output_of, program

pytestmark = pytest.mark.programs

PODS = 40


@pytest.mark.parametrize(
    ("severity", "receiver"), [("critical", "page"), ("warning", "ticket"), ("info", "information")]
)
def test_severity_chooses_the_receiver(severity, receiver):
    config = f"--config.file={SHIPPED}/alertmanager/alertmanager.yml"
    chosen = output_of(program("amtool"), "config", "routes", "test", config, f"severity={severity}")
    assert chosen.strip() == receiver


def test_one_bad_image_on_forty_pods_is_one_notification():
    page = [b"specwatch_build_info 1\n"]
    with ExitStack() as started:
        ports = [started.enter_context(answering(lambda _: b"".join(page))) for _ in range(PODS)]
        stack = started.enter_context(monitoring(*ports))
        wait_until(lambda: stack.query(f"sum(up) == {PODS}"), 30, lambda: stack.query("up"))
        page.append(
            b'specwatch_check_state{server="s",check="block-blowup",state="regressed"} 1\n'
            b'specwatch_finding_severity{server="s",check="block-blowup",cause="above-block"} 6912\n'
        )
        stack.wait_for("SpecwatchBlockBlowup", "firing")
        assert [len(sent["alerts"]) for sent in stack.notifications] == [PODS]
