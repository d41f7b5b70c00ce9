"""`specwatch quarantine`."""

from pathlib import Path

import click

from specwatch.cli.options import data_dir_option, server_name_option
from specwatch.engine.probes import PROBE_KINDS
from specwatch.history.database import Database
from specwatch.history.server_history import stored_servers
from specwatch.model.result import ProbeKind
from specwatch_probes.text import printable


@click.command()
@data_dir_option
@server_name_option
@click.option("--lift", type=click.Choice(PROBE_KINDS), multiple=True, help="Turn this probe on again.")
def quarantine(data_dir: Path, server: str | None, lift: tuple[ProbeKind, ...]) -> None:
    """List the probes that are off because vLLM died under them, or turn one on again."""
    database = Database.existing(data_dir)
    for history in stored_servers(database, server):
        if lift:
            for kind in lift:
                history.lift_quarantine(kind)
            database.commit_or_fail()
        off = ", ".join(sorted(history.quarantined()))
        click.echo(printable(f"{history.server}: {off or 'no probe is quarantined'}"))
