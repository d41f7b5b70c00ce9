"""Whether `serve` grows, in real time, while it is read and vLLM restarts."""

import os
import re
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from specwatch.simulator import Profile, Realistic, Simulator, WeakDrafter
from tests.benchmarks.serving import sidecar_of
from tests.benchmarks.table import Table, duration
from tests.support.simulated import serving

QUARTERS = 4
HEALTHY = Profile(traffic=Realistic(), step_seconds=0.005)


def soak(sizes):
    table = Table(
        "Soak",
        f"`serve` watches a simulator for {duration(sizes.soak_seconds)}, while its page and its metrics are "
        "read every second. In each quarter, vLLM restarts with a dead drafter and then healthy again. Each "
        "figure is taken at a quarter's end.",
    )
    simulator, readings = Simulator(HEALTHY), []
    with (
        tempfile.TemporaryDirectory() as folder,
        serving(simulator) as url,
        sidecar_of(url, "--data-dir", folder) as sidecar,
    ):
        for _ in range(QUARTERS):
            for faults, share in (((WeakDrafter(1.47),), 0.1), ((), 0.9)):
                simulator.restart(replace(HEALTHY, faults=faults))
                until = time.monotonic() + share * sizes.soak_seconds / QUARTERS
                while time.monotonic() < until:
                    sidecar.http.get("/").raise_for_status()
                    metrics = sidecar.http.get("/metrics").raise_for_status().text
                    time.sleep(1)
            process = Path(f"/proc/{sidecar.process.pid}")
            resident = int(re.search(r"VmRSS:\s*(\d+)", (process / "status").read_text())[1]) / 1000
            series = sum(not line.startswith("#") for line in metrics.splitlines())
            stored = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
            readings.append((f"{resident:.1f}", len(os.listdir(process / "fd")), series, f"{stored:.1f}"))
    names = ("Resident memory, MB", "Open files", "Series", "History with its write-ahead log, MB")
    for name, figures in zip(names, zip(*readings, strict=True), strict=True):
        table.add(name, ", ".join(map(str, figures)))
    return table
