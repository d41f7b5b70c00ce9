"""Measures specwatch beside its peers, and prints Markdown. A missed target is a figure, not a failure."""

import argparse
import logging
import os
import platform
import sys
import time
import traceback
from dataclasses import fields, replace

from tests.benchmarks import (
    agreement,
    auditing,
    commands,
    detection,
    field_faults,
    grid_cost,
    history_pages,
    lab,
    noise,
    rollouts,
    serving,
    soak,
    throughput,
)
from tests.benchmarks.sizes import FULL, QUICK
from tests.benchmarks.table import duration

SECTIONS = {
    "false-alarms": detection.false_alarms,
    "noise": noise.noise,
    "latency": detection.latency,
    "faults": field_faults.field_faults,
    "http": agreement.agreement,
    "grid": grid_cost.grid_cost,
    "throughput": throughput.throughput,
    "check": commands.check,
    "log": commands.log,
    "serve": serving.serve,
    "fleet": serving.fleet,
    "rollouts": rollouts.rollouts,
    "soak": soak.soak,
    "report": history_pages.report,
    "plan": commands.plan,
    "audit": auditing.audit,
    "lab": lab.lab,
}
# It needs a real vLLM.
ONLY_WHEN_NAMED = ("lab",)


def parse_arguments():
    parser = argparse.ArgumentParser("python -m tests.benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all but lab")
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that everything runs")
    for size in fields(FULL):
        both = f"{getattr(FULL, size.name)}, or {getattr(QUICK, size.name)} with --quick"
        parser.add_argument(f"--{size.name.replace('_', '-')}", type=size.type, metavar="N", help=both)
    given = vars(parser.parse_args())
    names, sizes = given.pop("sections"), QUICK if given.pop("quick") else FULL
    changed = {name: value for name, value in given.items() if value is not None}
    if unknown := set(names) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)}")
    if min(changed.values(), default=1) <= 0:
        parser.error("a size must be above 0")
    return names or [name for name in SECTIONS if name not in ONLY_WHEN_NAMED], replace(sizes, **changed)


def main():
    names, sizes = parse_arguments()
    # The monitor's findings are counted, not printed. An error of its own must still show.
    logging.getLogger("specwatch").addFilter(lambda record: bool(record.exc_info))
    machine = f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}"
    print(f"# Benchmarks\n\n{machine}; load average {os.getloadavg()[0]:.1f} at the start.")
    failed = []
    for name in names:
        began = time.monotonic()
        try:
            print(f"\n{SECTIONS[name](sizes).markdown()}", flush=True)
        except Exception:
            # The other sections take long, and are worth having all the same.
            traceback.print_exc()
            failed.append(name)
        print(f"{name} took {duration(time.monotonic() - began)}", file=sys.stderr)
    return f"These sections could not be measured: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
