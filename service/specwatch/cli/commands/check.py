"""`specwatch check`."""

import asyncio
import sys
from collections.abc import Collection
from pathlib import Path
from random import Random
from typing import Any

import click

from specwatch.checks.registry import CHECK_IDS
from specwatch.cli.options import FILE, ServerOptions, server_options
from specwatch.cli.progress import Progress
from specwatch.engine.one_shot import Outcome, inspect_files, inspect_server
from specwatch.model.report import Report
from specwatch.model.report_file import save_report
from specwatch.model.result import CheckId
from specwatch.model.settings import ServerSettings
from specwatch.render.terminal import render_report
from specwatch_probes.errors import InputError, ServerError


def _check_ids(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[CheckId]:
    named = {name.strip() for value in values for name in value.split(",")} - {""}
    if unknown := named - set(CHECK_IDS):
        raise InputError(
            f"--{option.name} names no check {min(unknown)}; the checks are {', '.join(CHECK_IDS)}"
        )
    return [check_id for check_id in CHECK_IDS if check_id in named]


@click.command()
@click.argument("url", required=False)
@click.option(
    "--metrics", type=FILE, metavar="FILE", multiple=True, help="Saved /metrics; repeat it in order."
)
@server_options
@click.option("--only", metavar="ID,...", multiple=True, callback=_check_ids, help="Run only these checks.")
@click.option("--skip", metavar="ID,...", multiple=True, callback=_check_ids, help="Leave out these checks.")
@click.option("--save", type=FILE, metavar="FILE", help="Write the report, as a baseline for later runs.")
@click.option(
    "--wait", type=click.FloatRange(0, 86_400), default=0, metavar="SECONDS", help="Wait for vLLM to start."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--verbose", "-v", is_flag=True, help="Show each probe request on standard error.")
def check(
    metrics: tuple[Path, ...],
    only: list[CheckId],
    skip: list[CheckId],
    save: Path | None,
    wait: float,
    as_json: bool,
    verbose: bool,
    **shared: Any,
) -> None:
    """Inspect a vLLM server, its log or its saved metrics, once.

    Exits with 1 if anything regressed, with 2 if anything is suspected or could not be decided, and else
    with 0. A FILE may be - for standard input.
    """
    settings = _one_server(ServerOptions(**shared), metrics, save)
    selected = [check_id for check_id in only or CHECK_IDS if check_id not in skip]
    as_json = as_json or str(save) == "-"
    if settings.endpoint:
        with Progress(quiet=as_json, verbose=verbose) as progress:
            outcome = asyncio.run(_inspect(settings, selected, progress, wait, for_baseline=save is not None))
    else:
        outcome = inspect_files(settings, metrics, selected)
    report = outcome.report
    failed = outcome.failure and report.state != "regressed"
    if as_json:
        click.echo(report.to_json())
    elif not failed:
        click.echo(render_report(report))
    if failed:
        raise ServerError(outcome.failure)
    if save and str(save) != "-":
        save_report(report, save)
    sys.exit(_exit_status(report, only))


def _one_server(options: ServerOptions, metrics: Collection[Path], save: Path | None) -> ServerSettings:
    inputs = [*metrics, options.log, options.baseline, options.config, options.prompts]
    if sum(str(path) == "-" for path in inputs) > 1:
        raise InputError("only one FILE can be standard input")
    settings, *others = options.load()
    if others:
        raise InputError("the config names several servers: give the URL of the one to check")
    if settings.endpoint and metrics:
        raise InputError("give either a URL or --metrics, since each is a source of the same counters")
    if not (settings.endpoint or metrics or settings.log):
        raise InputError("nothing to check: give a URL, --log or --metrics")
    # Found out now, and not after minutes of probing.
    if save and (save.is_dir() or not save.parent.is_dir()):
        raise InputError(f"cannot write {save}: it is a folder, or its folder does not exist")
    return settings


async def _inspect(
    settings: ServerSettings, selected: list[CheckId], progress: Progress, wait: float, *, for_baseline: bool
) -> Outcome:
    from specwatch_probes.client.http import HttpClient

    assert settings.endpoint
    client = HttpClient(settings.endpoint)
    try:
        return await inspect_server(
            settings,
            client,
            selected,
            journal=progress,
            random=Random(),
            wait_seconds=wait,
            for_baseline=for_baseline,
        )
    finally:
        await client.close()


def _exit_status(report: Report, only: Collection[CheckId]) -> int:
    unanswered = any(result.id in only and result.state == "skipped" for result in report.checks)
    return report.exit_status or (2 if unanswered else 0)
