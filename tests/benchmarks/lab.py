"""The time with a probe in flight on a real vLLM, beside real users."""

import tempfile
import time
from pathlib import Path

from tests.benchmarks.serving import FIRST_ROUND_SECONDS, sidecar_of, wait_for_baselines
from tests.benchmarks.table import Table, duration
from tests.lab.server import Lab
from tests.lab.users import busy

SCENARIO = "draft"
IN_FLIGHT = "specwatch_probe_duration_seconds_total"


def lab(sizes):
    table = Table(
        "`serve` beside a real vLLM",
        f"The lab's `{SCENARIO}` server on the CPU, with two users who never pause, and the default budget. "
        "That budget is by the hour, so a shorter watch (`--watch-seconds`) can show a larger share.",
    )
    with tempfile.TemporaryDirectory() as folder:
        servers = Lab(Path(folder))
        try:
            url = servers.start(SCENARIO).url
            with busy(url, seconds=FIRST_ROUND_SECONDS + 3 * sizes.watch_seconds) as users:
                alone = _steps_a_second(users, sizes.watch_seconds)
                with sidecar_of(url) as sidecar:
                    wait_for_baselines(sidecar, 1)
                    first_round = sidecar.value(IN_FLIGHT)
                    watched = _steps_a_second(users, sizes.watch_seconds)
                    later, trouble = sidecar.value(IN_FLIGHT) - first_round, sidecar.trouble()
        finally:
            servers.stop()
    table.add("In flight until the baseline is set", duration(first_round))
    watch = duration(sizes.watch_seconds)
    table.add(f"In flight over the next {watch}", f"{later:.1f} s ({later / sizes.watch_seconds:.2%})")
    table.add("Users' decode steps a second", f"{watched:.2f}", f"alone: {alone:.2f}")
    table.notes += [f"At the end, {check} was {state}." for check, state in trouble.items()]
    return table


def _steps_a_second(users, seconds):
    before = users.steps
    time.sleep(seconds)
    return (users.steps - before) / seconds
