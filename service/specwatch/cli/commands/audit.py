"""`specwatch audit`."""

import sys
import time
from pathlib import Path

import click

from specwatch.audit.fleet import audit_fleet, deployments_of
from specwatch.audit.terminal import render_audit
from specwatch.cli.periods import period, period_options
from specwatch.cli.prometheus import match_option, prometheus_options
from specwatch.model.report_file import refuse_unwritable, write_whole
from specwatch.model.settings import Thresholds
from specwatch_probes.errors import InputError
from specwatch_probes.prometheus.api import Prometheus, parse_matchers
from specwatch_probes.prometheus.reader import Reader

QUIET_SECONDS = 2


class _Progress:
    """One line that is rewritten on a terminal. Elsewhere, a line now and then once the wait is long."""

    def __init__(self) -> None:
        self._terminal, self._shown_at = sys.stderr.isatty(), time.monotonic()

    def show(self, text: str) -> None:
        if self._terminal:
            click.echo(f"\r\x1b[K{text}", nl=False, err=True)
        elif text and time.monotonic() - self._shown_at > QUIET_SECONDS:
            self._shown_at = time.monotonic()
            click.echo(text, err=True)

    def read(self, done: int, total: int) -> None:
        self.show(f"Read {done} of {total} queries" if done < total else "Comparing the pods")


@click.command()
@click.argument("prometheus_url")
@period_options
@match_option
@prometheus_options("")
@click.option(
    "-o", "--output", type=click.Path(path_type=Path), metavar="FILE", help="Also write an HTML page."
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def audit(
    prometheus_url: str,
    since: str,
    until: str | None,
    match: str,
    key_file: Path | None,
    header: tuple[str, ...],
    ca_file: Path | None,
    output: Path | None,
    as_json: bool,
) -> None:
    """Find which pods went wrong, and when, from vLLM's series in a Prometheus. Nothing is sent to vLLM.

    Exits with 1 if anything regressed in the period, with 2 if anything is suspected or could not be
    decided, and else with 0.
    """
    began, ended = period(since, until)
    if began >= (ended := min(ended, time.time())):
        raise InputError(f"--since {since} is not before now")
    refuse_unwritable(output, inputs=[key_file, ca_file])
    prometheus, progress = Prometheus(prometheus_url, key_file, header, ca_file), _Progress()
    try:
        reading = Reader(prometheus, progress.read).read(parse_matchers(match), began, ended)
        deployments = list(deployments_of(reading, Thresholds()))
        outcome = audit_fleet(prometheus.url, reading, deployments, began)
    finally:
        progress.show("")
    click.echo(outcome.to_json() if as_json else render_audit(outcome))
    if output:
        from specwatch.audit.page import as_html

        write_whole(output, as_html(outcome, deployments))
    sys.exit(outcome.exit_status)
