"""`specwatch serve`."""

import asyncio
import logging
import os
import signal
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from specwatch.cli.options import data_dir_option, listen_options, server_options
from specwatch.cli.prometheus import match_option, prometheus_options
from specwatch.config.overrides import ServerOptions
from specwatch.history.database import Database
from specwatch.model.settings import ServerSettings
from specwatch.serve.app import create_app
from specwatch.serve.discovery import Source, parse_source
from specwatch.serve.fleet import Fleet
from specwatch.serve.listener import listen, serving, stop_signal, url_of
from specwatch_probes.client.address import parse_address
from specwatch_probes.errors import InputError
from specwatch_probes.prometheus.api import Prometheus, parse_matchers

log = logging.getLogger("specwatch")


# Stands in for each pod's address while the settings are read.
_ANY_POD = "http://pod.invalid"


@click.command()
@click.argument("url", required=False)
@click.option("--discover", metavar="SOURCE", help="Follow pods: dns:NAME:PORT or prometheus:URL.")
@match_option
@prometheus_options("prometheus-")
@server_options
@listen_options
@click.option("--external-url", metavar="URL", help="Where people open the page, for the links in alerts.")
@data_dir_option
def serve(
    discover: str | None,
    match: str,
    prometheus_key_file: Path | None,
    prometheus_header: tuple[str, ...],
    prometheus_ca_file: Path | None,
    host: str,
    port: int,
    external_url: str | None,
    data_dir: Path,
    **shared: Any,
) -> None:
    """Watch vLLM around the clock, with a status page and /metrics.

    Without --config, the URL may also come from VLLM_URL. SIGHUP reloads the config.
    """
    if not (shared["url"] or shared["config"] or discover):
        shared["url"] = os.environ.get("VLLM_URL")
    options, source = ServerOptions(**shared), None
    if "-" in map(str, (options.log, options.config, options.baseline, options.prompts)):
        raise InputError("serve reads its files again later, so none can be standard input")
    if match and not (discover or "").startswith("prometheus:"):
        raise InputError("--match belongs to --discover prometheus:URL")
    if discover is not None:
        login = (prometheus_key_file, prometheus_header, prometheus_ca_file)
        source = parse_source(discover, parse_matchers(match), lambda url: Prometheus(url, *login))
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    load = partial(_for_any_pod, options) if source else options.load
    fleet = Fleet(load, Database(data_dir), discovers=source is not None)
    asyncio.run(_serve(fleet, source, host, port, external_url and parse_address(external_url).url))


def _for_any_pod(options: ServerOptions) -> list[ServerSettings]:
    if options.url or any(each.endpoint for each in options.load()):
        raise InputError("--discover finds the servers itself: give no URL, here or in the config")
    (settings,) = replace(options, url=_ANY_POD).load()
    if settings.log or (settings.endpoint and settings.endpoint.probe_address):
        raise InputError("a log and a probe_url belong to one server, so --discover takes neither")
    return [settings]


async def _serve(fleet: Fleet, source: Source | None, host: str, port: int, external_url: str | None) -> None:
    stop = stop_signal()
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, fleet.reload)
    with listen(host, port) as listener:
        fleet.start()
        finding = asyncio.create_task(fleet.discover(source.look_up)) if source else None
        watched = "the pods that it finds" if source else f"{len(fleet.monitors)} server(s)"
        log.info("watching %s; status page at %s", watched, url_of(listener))
        async with serving(create_app(fleet, external_url=external_url), listener):
            await stop.wait()
            if finding:
                finding.cancel()
            await fleet.stop()
