"""`specwatch check`."""

import sys
from pathlib import Path
from typing import Any

import click

from specwatch.cli.options import FILE, load_options, require_option, server_options
from specwatch.cli.progress import Progress
from specwatch.config.overrides import ServerOptions
from specwatch.config.question import ask
from specwatch.engine.one_shot import inspect
from specwatch.model.profile import LoadPlan
from specwatch.model.report_file import save_report
from specwatch.render.terminal import render_report
from specwatch_probes.errors import ServerError
from specwatch_probes.text import printable


@click.command()
@click.argument("url", required=False)
@click.option(
    "--metrics", type=FILE, metavar="FILE", multiple=True, help="Saved /metrics; repeat it in order."
)
@server_options
@click.option("--only", metavar="ID,...", multiple=True, help="Run only these checks.")
@click.option("--skip", metavar="ID,...", multiple=True, help="Leave out these checks.")
@load_options(LoadPlan((1,)), "Add a speed profile at these numbers of streams, such as 1,8,32.")
@require_option
@click.option("--save", type=FILE, metavar="FILE", help="Write the report, as a baseline for later runs.")
@click.option(
    "--wait", type=click.FloatRange(0, 86_400), default=0, metavar="SECONDS", help="Wait for vLLM to start."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--verbose", "-v", is_flag=True, help="Show each probe request on standard error.")
def check(
    metrics: tuple[Path, ...],
    only: tuple[str, ...],
    skip: tuple[str, ...],
    load: LoadPlan | None,
    require: tuple[str, ...],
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
    question = ask(
        ServerOptions(**shared),
        metrics=metrics,
        only=only,
        skip=skip,
        require=require,
        load=load,
        save=save,
        wait=wait,
    )
    as_json = as_json or str(save) == "-"
    with Progress(quiet=as_json, verbose=verbose) as progress:
        outcome = inspect(question, progress)
    report = outcome.report
    if as_json:
        click.echo(report.to_json())
    elif not outcome.has_nothing:
        click.echo(render_report(report))
    if outcome.has_nothing:
        raise ServerError(outcome.failure)
    if save and str(save) != "-":
        save_report(report, save)
        if not as_json:
            click.echo(f"Saved the report to {printable(str(save))}.")
    status = question.exit_status(report)
    if status and not (report.exit_status or as_json):
        click.echo("A check that --only names was skipped, so this is no pass.")
    sys.exit(status)
