"""Wall time, CPU time and peak memory of other processes. It needs Linux."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.benchmarks.table import duration

SPECWATCH = Path(sys.executable).with_name("specwatch")
# A child starts with its parent's peak memory, so the parent must be smaller than anything that it measures.
LAUNCHER = """
import os, sys, time
began = time.perf_counter()
_, status, used = os.wait4(os.posix_spawn(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    wall, cpu = time.perf_counter() - began, used.ru_utime + used.ru_stime
    print([os.waitstatus_to_exitcode(status), wall, cpu, used.ru_maxrss * 1024 / 1e6], file=file)
"""


class RunFailed(Exception):
    pass


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self):
        return f"{duration(self.seconds)}, {duration(self.cpu_seconds)} of CPU, {self.megabytes:.0f} MB"


class Command(NamedTuple):
    words: tuple
    # Whether its output shows that it did the work. Findings change the exit status, so that cannot tell.
    succeeded: Callable


def environment():
    """Every tool may keep its bytecode, as an installed one does, and none goes through a proxy."""
    kept = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    return kept | {"PYTHONDONTWRITEBYTECODE": ""}


def run_once(command):
    words = [str(word) for word in command.words]
    with tempfile.NamedTemporaryFile("r") as figures:
        launch = [sys.executable, "-I", "-S", "-c", LAUNCHER, figures.name, *words]
        done = subprocess.run(launch, capture_output=True, text=True, env=environment(), check=True)
        status, *usage = json.load(figures)
    try:
        succeeded = status >= 0 and "Traceback" not in done.stderr and command.succeeded(done.stdout)
    except (ValueError, LookupError, TypeError):
        succeeded = False
    if not succeeded:
        raise RunFailed(f"{' '.join(words)} exited with {status}:\n{done.stderr[-1000:]}{done.stdout[:1000]}")
    return Usage(*usage)


def measure(repeats, *commands):
    """Each command's medians. They take turns so that a busy spell hits all, after a round to warm up."""
    rounds = [[run_once(command) for command in commands] for _ in range(repeats + 1)][1:]
    return [Usage(*map(median, zip(*runs, strict=True))) for runs in zip(*rounds, strict=True)]


def cpu_seconds(process):
    if process.poll() is not None:
        raise RunFailed(f"{process.args[0]} has exited with {process.returncode}")
    # What clock_getcpuclockid gives. /proc counts in hundredths of a second, far more than a scrape takes.
    return time.clock_gettime(~process.pid << 3 | 2)


def peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 / 1e6
