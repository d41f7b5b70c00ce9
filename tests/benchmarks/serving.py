"""What `serve` costs its host: one server beside `vllm-doctor diagnose --watch`, and a fleet."""

import json
import subprocess
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

from specwatch.model.settings import Budgets
from tests.benchmarks.commands import doctor_read_the_page
from tests.benchmarks.mock_servers import mock_servers
from tests.benchmarks.pages import BUSY
from tests.benchmarks.peers import peer
from tests.benchmarks.processes import SPECWATCH, RunFailed, cpu_seconds, environment, peak_megabytes
from tests.benchmarks.sizes import FULL
from tests.benchmarks.table import Table, duration
from tests.support.command import running
from tests.support.processes import wait_until

SCRAPE_SECONDS = Budgets().scrape_seconds
LATE_SECONDS = SCRAPE_SECONDS + 0.5
FIRST_ROUND_SECONDS = 900
PAGE_REQUESTS = 21


@contextmanager
def sidecar_of(*arguments):
    """Its data folder is a new one, unless the arguments name another."""
    with (
        tempfile.TemporaryDirectory() as folder,
        running(
            "serve",
            *("--data-dir", folder, *arguments),
            command=(SPECWATCH,),
            env=environment(),
            stderr=subprocess.DEVNULL,
        ) as sidecar,
    ):
        yield sidecar


def wait_for_baselines(sidecar, count):
    """A server's baseline is set when its first round is over."""

    def all_set():
        time.sleep(2)
        return len(sidecar.samples("specwatch_baseline_self_made")) == count

    wait_until(all_set, FIRST_ROUND_SECONDS)


def answer_seconds(sidecar, path, apart=0.1):
    """The median and the slowest. The first answer is among them."""
    seconds = []
    for _ in range(PAGE_REQUESTS):
        seconds.append(sidecar.http.get(path).raise_for_status().elapsed.total_seconds())
        time.sleep(apart)
    return median(seconds), max(seconds)


def busy_server(sizes):
    # A shorter step speeds the prefill up alike.
    prefill = BUSY.prefill_tokens_per_second * BUSY.step_seconds / sizes.step_seconds
    return replace(BUSY, step_seconds=sizes.step_seconds, prefill_tokens_per_second=prefill)


def _cpu_over(seconds, *processes):
    before = [cpu_seconds(process) for process in processes]
    time.sleep(seconds)
    return [cpu_seconds(process) - used for process, used in zip(processes, before, strict=True)]


@contextmanager
def _doctor_watching(url, output):
    words = [peer("vllm-doctor"), "diagnose", f"{url}/metrics", "--watch", "-o", "json", "--verbose"]
    with output.open("w") as file, subprocess.Popen(words, stdout=file, env=environment()) as process:
        try:
            yield process
        finally:
            process.kill()


def serve(sizes):
    table = Table(
        "`serve` with one server",
        f"Both tools watch a simulator with a 65 KB page for the same {sizes.watch_seconds} s, and refresh "
        "every 5 s. specwatch's probes are on. Its first round is over, but counts towards peak memory.",
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        mock_servers(busy_server(sizes), 2) as (our_server, their_server),
        sidecar_of(our_server.url) as sidecar,
        _doctor_watching(their_server.url, output := Path(folder, "doctor.jsonl")) as doctor,
    ):
        wait_for_baselines(sidecar, 1)
        wait_until(output.read_text)
        earlier = len(output.read_text().splitlines())
        ours, theirs = _cpu_over(sizes.watch_seconds, sidecar.process, doctor)
        refreshes = output.read_text().splitlines()[earlier:]
        our_memory, their_memory = peak_megabytes(sidecar.process), peak_megabytes(doctor)
        if not (refreshes and all(map(doctor_read_the_page, refreshes)) and sidecar.value("specwatch_up")):
            raise RunFailed("specwatch or vllm-doctor stopped reading its server")
    # The scrapes around a probe are part of the price, and do not count as refreshes.
    our_each, their_each = ours / (sizes.watch_seconds / SCRAPE_SECONDS), theirs / len(refreshes)
    share, small = ours / sizes.watch_seconds, sizes.watch_seconds < FULL.watch_seconds
    figure = f"{duration(our_each)} ({our_each / their_each:.3f} of the peer's)"
    met = our_each <= their_each / 10
    table.add("CPU per scrape", figure, f"vllm-doctor: {duration(their_each)}", "A tenth", met, small)
    their_share = f"{theirs / sizes.watch_seconds:.2%}"
    table.add("Share of a core", f"{share:.3%}", their_share, "Under 0.3%", share < 0.003, small)
    memory = (f"{our_memory:.0f} MB", f"{their_memory:.0f} MB")
    table.add("Peak memory", *memory, "Under 75 MB", our_memory < 75, small)
    return table


def fleet(sizes):
    table = Table(
        f"`serve` with {sizes.fleet} servers",
        f"Simulators with 65 KB pages, and probes on. CPU is taken over {sizes.watch_seconds} s after the "
        f"first rounds, while `/metrics` is read {PAGE_REQUESTS} times. A scrape is late when the server "
        f"sees it over {LATE_SECONDS} s after the one before, first rounds included.",
    )
    with tempfile.TemporaryDirectory() as folder, mock_servers(busy_server(sizes), sizes.fleet) as servers:
        config = Path(folder, "specwatch.yaml")
        entries = [{"url": server.url, "name": f"vllm-{index}"} for index, server in enumerate(servers)]
        config.write_text(json.dumps({"servers": entries}))
        with sidecar_of("--config", config) as sidecar:
            began, at_start = time.monotonic(), cpu_seconds(sidecar.process)
            wait_for_baselines(sidecar, sizes.fleet)
            first_seconds, first_cpu = time.monotonic() - began, cpu_seconds(sidecar.process) - at_start
            # Requests in quick succession would find everything as the last one left it.
            usual, slowest = answer_seconds(sidecar, "/metrics", sizes.watch_seconds / PAGE_REQUESTS)
            cpu = cpu_seconds(sidecar.process) - at_start - first_cpu
            memory, ended = peak_megabytes(sidecar.process), time.monotonic()
            gaps = [later - at for server in servers for at, later in pairwise([*server.scraped_at, ended])]
    small = sizes.fleet < FULL.fleet or sizes.watch_seconds < FULL.watch_seconds
    share, late = cpu / sizes.watch_seconds, sum(gap > LATE_SECONDS for gap in gaps)
    table.add("Share of a core", f"{share:.1%}", "", "Under a fifth", share < 0.2, small)
    table.add(
        "During all first rounds at once", f"{first_cpu / first_seconds:.1%} for {duration(first_seconds)}"
    )
    table.add("Peak memory", f"{memory:.0f} MB", "", "Under 120 MB", memory < 120, small)
    table.add(
        "Late scrapes", f"{late}; the longest gap was {duration(max(gaps))}", "", "None", not late, small
    )
    figure = f"median {duration(usual)}, slowest {duration(slowest)}"
    table.add("`/metrics`", figure, "", "50 ms", usual <= 0.05, small)
    return table
