"""Simulated `/metrics` pages as large as a real vLLM's, and recordings of them."""

import asyncio
from functools import cache

from specwatch.simulator import Profile, Simulator, Steady
from specwatch.simulator.metrics_page import MetricsPage
from tests.support import virtual_time

BYTES_PER_ENGINE = 65_000
BUSY = Profile(traffic=Steady())
BOUNDS = (*(float(2**power) for power in range(18)), "+Inf")


def padded(page, profile):
    """A real page is mostly histograms, of which the simulator has only some."""
    families, size = [page], len(page)
    while size < BYTES_PER_ENGINE * profile.engines:
        families.append(_histogram(len(families), profile.model, profile.engines))
        size += len(families[-1])
    return b"".join(families)


@cache
def _histogram(number, model, engines):
    name = f"vllm:other_{number}_tokens"
    lines = [f"# HELP {name} Another histogram.", f"# TYPE {name} histogram"]
    for engine in range(engines):
        labels = f'engine="{engine}",model_name="{model}"'
        lines += [f'{name}_bucket{{le="{bound}",{labels}}} {row}.0' for row, bound in enumerate(BOUNDS, 1)]
        lines += [f"{name}_count{{{labels}}} {len(BOUNDS)}.0", f"{name}_sum{{{labels}}} 54321.0"]
    return "".join(f"{line}\n" for line in lines).encode()


def write_recording(path, scrapes, profile=BUSY):
    """Scrapes 15 seconds apart, each after the stamp that both tools read."""

    async def record(file):
        page = MetricsPage(Simulator(profile))
        for scrape in range(scrapes):
            await asyncio.sleep(15)
            file.write(b"# scrape_unix_ms %d\n" % (1_750_000_000_000 + 15_000 * scrape))
            file.write(padded(page.render(), profile))

    with path.open("wb") as file:
        virtual_time.run(record(file))
    return path
