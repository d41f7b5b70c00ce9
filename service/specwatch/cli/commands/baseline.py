"""`specwatch baseline`."""

from datetime import UTC, datetime
from pathlib import Path

import click

from specwatch.cli.options import FILE, data_dir_option, server_name_option
from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory, StoredBaseline, stored_server, stored_servers
from specwatch.model.report import PREDICTABLE
from specwatch.model.report_file import save_report
from specwatch.render.terminal import render_figures
from specwatch_probes.errors import InputError
from specwatch_probes.text import printable


@click.command()
@data_dir_option
@server_name_option
@click.option("--accept", is_flag=True, help="Accept a change: the next healthy rounds set a new baseline.")
@click.option("--save", type=FILE, metavar="FILE", help="Write it out, for `serve --baseline`.")
def baseline(data_dir: Path, server: str | None, accept: bool, save: Path | None) -> None:
    """Show the baseline that `serve` holds a server against, or replace it."""
    database = Database.existing(data_dir)
    histories = [stored_server(database, server)] if accept or save else stored_servers(database, server)
    for history in histories:
        current = history.baseline_in_use()
        click.echo(_describe(history, current))
        if save:
            if current is None:
                raise InputError("there is no baseline to save yet")
            save_report(current.report, save)
        if accept:
            history.retire_baselines()
            database.commit_or_fail()
            click.echo("\nIt is retired. The next healthy rounds set a new one.")


def _describe(history: ServerHistory, current: StoredBaseline | None) -> str:
    title = click.style(printable(history.server), bold=True)
    if current is None:
        return f"{title}\nNo baseline yet: the first healthy rounds set one."
    report = current.report
    origin = "Self-made" if current.self_made else "From a file, saved"
    when = (
        f" on {datetime.fromtimestamp(report.created, UTC):%Y-%m-%d at %H:%M} UTC" if report.created else ""
    )
    served = f"{report.server.model}, vLLM {report.server.version}, k = {report.server.k}"
    fixed = ", ".join(
        f"{name} {length:.2f}"
        for name, length in report.measured.probe_accept_length.items()
        if name != PREDICTABLE
    )
    return "\n".join(
        [
            title,
            printable(f"{origin}{when}, from {len(report.probes.rounds)} rounds of {served}"),
            "",
            *render_figures(report.measured),
            click.style("Fixed prompts  ", bold=True) + (printable(fixed) or "no drafts"),
        ]
    )
