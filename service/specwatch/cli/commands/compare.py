"""`specwatch compare`."""

import sys
from pathlib import Path

import click

from specwatch import api
from specwatch.cli.options import FILE, require_option
from specwatch.render.comparison import comparison_markdown, render_comparison


@click.command()
@click.argument("before", type=FILE)
@click.argument("after", type=FILE)
@require_option
@click.option("--format", "form", type=click.Choice(["text", "markdown", "json"]), default="text")
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
def compare(before: Path, after: Path, require: tuple[str, ...], form: str, as_json: bool) -> None:
    """Compare two reports saved by `check --concurrency ... --save`.

    Exits with 1 on a real loss or an unmet requirement, with 2 if it cannot tell, and else with 0.
    """
    comparison = api.compare(before, after, require=require)
    if as_json or form == "json":
        click.echo(comparison.to_json())
    else:
        click.echo((comparison_markdown if form == "markdown" else render_comparison)(comparison))
    sys.exit(comparison.exit_status)
