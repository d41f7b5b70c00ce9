"""Shows on standard error which probe is running."""

import sys
from typing import Self

import click

from specwatch.engine.journal import Journal
from specwatch.engine.probes import PROBES
from specwatch.model.result import Need, ProbeKind, ProbeRecord
from specwatch_probes.prober import Cost
from specwatch_probes.text import printable

_CLEAR_LINE = "\r\x1b[K"


class Progress(Journal):
    """One line that is rewritten on a terminal. Elsewhere, a line for each kind of probe, unless `quiet`."""

    def __init__(self, *, quiet: bool, verbose: bool) -> None:
        self._terminal = sys.stderr.isatty() and not verbose
        self._verbose = verbose
        self._quiet = quiet
        self._cost = Cost()
        self._named: set[ProbeKind] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal:
            click.echo(_CLEAR_LINE, nl=False, err=True)

    def probe_began(self, need: Need) -> None:
        if self._terminal:
            so_far = f"{self._cost.requests} requests, {self._cost.seconds:.0f} s"
            click.echo(f"{_CLEAR_LINE}Probing {PROBES[need.probe].title} ({so_far})", nl=False, err=True)

    def probe_ended(self, record: ProbeRecord) -> None:
        self._cost.add(record.cost)
        if self._verbose:
            for line in record.lines:
                click.echo(printable(line), err=True)
        elif not (self._terminal or self._quiet or record.error or record.kind in self._named):
            self._named.add(record.kind)
            click.echo(f"Probed {PROBES[record.kind].title} in {record.cost.seconds:.1f} s", err=True)
