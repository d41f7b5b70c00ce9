"""`specwatch serve`."""

import asyncio
import logging
import os
import signal
from pathlib import Path
from typing import Any

import click

from specwatch.cli.options import data_dir_option, listen_options, server_options
from specwatch.config.overrides import ServerOptions
from specwatch.history.database import Database
from specwatch.serve.app import create_app
from specwatch.serve.fleet import Fleet
from specwatch.serve.listener import listen, serving, stop_signal, url_of
from specwatch_probes.errors import InputError

log = logging.getLogger("specwatch")


@click.command()
@click.argument("url", required=False)
@server_options
@listen_options
@data_dir_option
def serve(host: str, port: int, data_dir: Path, **shared: Any) -> None:
    """Watch vLLM around the clock, with a status page and /metrics.

    Without --config, the URL may also come from VLLM_URL. SIGHUP reloads the config.
    """
    if not (shared["url"] or shared["config"]):
        shared["url"] = os.environ.get("VLLM_URL")
    options = ServerOptions(**shared)
    if "-" in map(str, (options.log, options.config, options.baseline, options.prompts)):
        raise InputError("serve reads its files again later, so none can be standard input")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    asyncio.run(_serve(Fleet(options.load, Database(data_dir)), host, port))


async def _serve(fleet: Fleet, host: str, port: int) -> None:
    stop = stop_signal()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, fleet.reload)
    with listen(host, port) as listener:
        fleet.start()
        log.info("watching %d server(s); status page at %s", len(fleet.monitors), url_of(listener))
        async with serving(create_app(fleet), listener):
            await stop.wait()
            await fleet.stop()
