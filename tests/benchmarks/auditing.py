"""`audit` against a real Prometheus on this machine, with made-up history."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.audit import stories
from tests.audit.backfill import backfill, prometheus
from tests.audit.history import DAY, HOUR, History
from tests.benchmarks.peers import peer
from tests.benchmarks.processes import SPECWATCH, Command, measure, run_once
from tests.benchmarks.sizes import FULL
from tests.benchmarks.table import Table


@contextmanager
def _holding(history):
    with tempfile.TemporaryDirectory() as folder:
        backfill(Path(folder), history.series())
        with prometheus(Path(folder)) as url:
            yield url


def _audit(url, since, history, due, table):
    def succeeded(output):
        servers = json.loads(output)["servers"]
        table.notes += [f"{since}: {each}" for each in stories.mistakes(history, due, servers)]
        return servers

    return Command((SPECWATCH, "audit", url, "--since", since, "--json"), succeeded)


def audit(sizes):
    table = Table(
        "`audit`",
        "A real Prometheus holds made-up history, scraped every 5 minutes, or for the hour every 15 s. "
        "Each wrong or missed pod is noted.",
    )
    history, due = stories.eventful_month()
    with _holding(history) as url:
        used = run_once(_audit(url, "30d", history, due, table))
    figure = f"{len(table.notes)} mistakes; {used}"
    table.add("40 pods, 30 days, five faults", figure, "", "No mistake", not table.notes)

    history = History(7 * DAY, pods=sizes.audited_pods)
    due = stories.loss_on_one_pod(history, 5 * DAY)
    with _holding(history) as url:
        used = run_once(_audit(url, "7d", history, due, table))
    met, small = used.seconds <= 60 and used.megabytes <= 300, history.pods < FULL.audited_pods
    table.add(f"{history.pods:,} pods, 7 days", str(used), "", "60 s, 300 MB", met, small)

    history = History(HOUR, interval=15, rate=120)
    with _holding(history) as url:
        words = (peer("vllm-doctor"), "diagnose", url, "--since", "1h", "-o", "json", "--verbose")
        doctor = Command(words, lambda output: json.loads(output)["metrics"])
        ours, theirs = measure(sizes.repeats, _audit(url, "1h", history, {}, table), doctor)
    met = 2 * ours.seconds <= theirs.seconds
    table.add("40 pods, an hour", str(ours), f"vllm-doctor: {theirs}", "Twice as fast", met)
    return table
