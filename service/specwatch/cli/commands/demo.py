"""`specwatch demo`: the real sidecar, over HTTP, beside a simulated vLLM that goes wrong on cue."""

import asyncio
import logging
from itertools import cycle
from pathlib import Path
from socket import socket
from tempfile import TemporaryDirectory

import click

from specwatch.cli.options import listen_options
from specwatch.history.database import Database
from specwatch.model.settings import Budgets, ServerSettings
from specwatch.render.terminal import render_report
from specwatch.serve.app import create_app
from specwatch.serve.fleet import Fleet
from specwatch.serve.listener import listen, serving, stop_signal, url_of
from specwatch.serve.monitor import Monitor
from specwatch.simulator import Simulator
from specwatch.simulator.app import create_app as create_simulated_vllm
from specwatch.simulator.story import STORY, Scene
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint

# The story restarts vLLM far more often than a real server would.
BUDGETS = Budgets(scrape_seconds=0.5, fixed_gap_seconds=0.0, start_jitter_seconds=1.0, rounds_per_hour=10_000)
WARM_REQUESTS = 30


@click.command()
@listen_options
@click.option(
    "--hold",
    type=click.FloatRange(0),
    default=12.0,
    metavar="SECONDS",
    help="How long each scene stays.  [default: 12]",
)
@click.option("--once", is_flag=True, help="End after the last scene, and do not start again.")
@click.option(
    "--scene", type=click.Choice([scene.name for scene in STORY]), help="Stay on this one, and print nothing."
)
@click.option(
    "--vllm-port", type=click.IntRange(0, 65_535), default=0, help="Of the simulated vLLM, on loopback."
)
def demo(host: str, port: int, hold: float, once: bool, scene: str | None, vllm_port: int) -> None:
    """Watch a simulated vLLM be healthy, lose its drafter, then blow up its hit alignment."""
    # A restart cuts the simulator's streams, which its web server would report as errors.
    logging.disable(logging.CRITICAL)
    scenes = [each for each in STORY if scene in (None, each.name)]
    with (
        TemporaryDirectory() as folder,
        listen(host, port) as listener,
        listen("127.0.0.1", vllm_port) as vllm,
    ):
        asyncio.run(_demo(Database(Path(folder)), listener, vllm, scenes, hold, once=once))


async def _demo(
    database: Database,
    listener: socket,
    vllm_listener: socket,
    scenes: list[Scene],
    hold: float,
    *,
    once: bool,
) -> None:
    stop = stop_signal()
    simulator = Simulator(scenes[0].profile, seed=1)
    settings = ServerSettings("simulated", Endpoint(parse_address(url_of(vllm_listener))), budgets=BUDGETS)
    fleet = Fleet(lambda: [settings], database)
    click.echo(f"This vLLM is simulated; specwatch is the real one. Status page: {url_of(listener)}")
    async with serving(create_simulated_vllm(simulator), vllm_listener):
        fleet.start()
        async with serving(create_app(fleet, simulated=True), listener):
            monitor = fleet.monitors[settings.name]
            story = asyncio.create_task(
                _tell(simulator, monitor, hold, once=once) if scenes[1:] else stop.wait()
            )
            story.add_done_callback(lambda _: stop.set())
            await stop.wait()
            await fleet.stop()
            if not story.cancel():
                story.result()


async def _tell(simulator: Simulator, monitor: Monitor, hold: float, *, once: bool) -> None:
    clock, inspection = asyncio.get_running_loop().time, monitor.inspection
    for restarts, scene in enumerate(STORY if once else cycle(STORY)):
        click.secho(f"\n── {scene.title} (simulated) ──\n", bold=True, fg="cyan")
        if restarts:
            simulator.restart(scene.profile)
        began, found_after = clock(), None
        # The story is told only what the sidecar found, and waits until it has no check left undecided.
        while True:
            await asyncio.sleep(0.1)
            if inspection.observer.meter.restarts < restarts or not inspection.ready:
                continue
            if monitor.report.state == "regressed":
                found_after = found_after or clock() - began
            # The first requests after a start find the cache empty, and are no measure of the hit rate.
            is_warm = inspection.evidence.users.pooled.requests >= WARM_REQUESTS
            if is_warm and all(each.state != "unknown" for each in monitor.report.checks):
                break
        click.echo(render_report(monitor.report))
        if found_after:
            click.secho(f"Found {found_after:.1f} s after the restart.", bold=True)
        held_until = clock() + hold
        # The later scenes are shown against the baseline that the healthy one sets.
        while clock() < held_until or (hold and not monitor.baselines.in_use):
            await asyncio.sleep(0.1)
