"""The time to show a month of history."""

import json
import tempfile
from pathlib import Path

from tests.benchmarks.mock_servers import mock_servers
from tests.benchmarks.processes import SPECWATCH, Command, RunFailed, measure
from tests.benchmarks.serving import (
    PAGE_REQUESTS,
    answer_seconds,
    busy_server,
    sidecar_of,
    wait_for_baselines,
)
from tests.benchmarks.table import Table, duration
from tests.support.histories import COLLAPSE, Phase, write_history

DAYS = 30
NAME = "gpu-7"
PHASES = (Phase(day=12, dead_at=1.47, finding=COLLAPSE), Phase(day=13), Phase(day=25, version="0.33.0"))


def report(sizes):
    table = Table(
        f"`report` and the status page, on {DAYS} days of history",
        f"The history is made up, with a window a minute. `report` is the median of {sizes.repeats} runs. "
        f"The status page is asked for {PAGE_REQUESTS} times, from a `serve` that goes on with that history.",
    )
    with tempfile.TemporaryDirectory() as folder:
        write_history(Path(folder), DAYS, PHASES, server=NAME)
        words = (SPECWATCH, "report", "--data-dir", folder, "--since", f"{DAYS}d", "--format")
        commands = {
            form: Command((*words, form), lambda output: COLLAPSE.id in output)
            for form in ("markdown", "html")
        }
        for form, used in zip(commands, measure(sizes.repeats, *commands.values()), strict=True):
            table.add(f"`report`, as {form}", str(used), target="2 s", met=used.seconds <= 2)

        with mock_servers(busy_server(sizes)) as [server]:
            config = Path(folder, "specwatch.yaml")
            config.write_text(json.dumps({"url": server.url, "name": NAME}))
            with sidecar_of("--config", config, "--data-dir", folder) as sidecar:
                wait_for_baselines(sidecar, 1)
                usual, slowest = answer_seconds(sidecar, "/")
                if NAME not in sidecar.http.get("/").text:
                    raise RunFailed("the status page does not show the server")
    figure = f"median {duration(usual)}, slowest {duration(slowest)}"
    table.add("The status page", figure, target="100 ms", met=usual <= 0.1)
    return table
