"""`specwatch report`."""

from pathlib import Path

import click

from specwatch.cli.options import FILE, data_dir_option, server_name_option
from specwatch.cli.periods import period, period_options
from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory, stored_server
from specwatch_probes.errors import InputError

_FORMAT_OF_SUFFIX = {".html": "html", ".htm": "html", ".csv": "csv"}


@click.command()
@data_dir_option
@server_name_option
@period_options
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "markdown", "csv"]),
    help="[default: by the output's suffix, else markdown]",
)
@click.option("-o", "--output", type=FILE, metavar="FILE", help="[default: standard output]")
def report(
    data_dir: Path, server: str | None, since: str, until: str | None, form: str | None, output: Path | None
) -> None:
    """Show what changed in a period of history, and which restart came before."""
    first, last = period(since, until)
    history = stored_server(Database.existing(data_dir), server)
    form = form or _FORMAT_OF_SUFFIX.get(output.suffix.lower() if output else "", "markdown")
    content = _written(history, first, last, form).encode()
    if output is None or str(output) == "-":
        click.echo(content, nl=False)
        return
    try:
        if output.exists() and output.samefile(history.database.path):
            raise InputError(f"{output} is the history itself: choose another --output")
        output.write_bytes(content)
    except OSError as error:
        raise InputError(f"cannot write {output}: {error.strerror}") from error


def _written(history: ServerHistory, since: float, until: float, form: str) -> str:
    # `specwatch --help` loads this module, and must not wait for pandas.
    from specwatch.history.review import review_period
    from specwatch.render.report_csv import as_csv
    from specwatch.render.report_html import as_html
    from specwatch.render.report_markdown import as_markdown

    review = review_period(history, since, until)
    if review is None:
        raise InputError("nothing was recorded in that period: widen it with --since or --until")
    return {"html": as_html, "markdown": as_markdown, "csv": as_csv}[form](review)
