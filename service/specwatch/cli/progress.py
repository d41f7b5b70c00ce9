"""Shows on standard error what is being done."""

import sys
import time
from typing import Self

import click

from specwatch.engine.journal import Journal
from specwatch.engine.probes import PROBES
from specwatch.model.result import Need, ProbeKind, ProbeRecord
from specwatch_probes.prober import Cost
from specwatch_probes.text import printable

QUIET_SECONDS = 5
_CLEAR_LINE = "\r\x1b[K"


class Progress(Journal):
    """One line that is rewritten on a terminal. Elsewhere, a line now and then, unless `quiet`."""

    def __init__(self, *, quiet: bool, verbose: bool) -> None:
        self._terminal = sys.stderr.isatty() and not verbose
        self._verbose = verbose
        self._quiet = quiet
        self._cost = Cost()
        self._said_at = time.monotonic()
        self._named: set[ProbeKind] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._terminal:
            click.echo(_CLEAR_LINE, nl=False, err=True)

    def doing(self, text: str) -> None:
        if self._terminal:
            click.echo(f"{_CLEAR_LINE}{text[0].upper()}{text[1:]}", nl=False, err=True)
        elif self._verbose or (not self._quiet and time.monotonic() > self._said_at + QUIET_SECONDS):
            self._said_at = time.monotonic()
            click.echo(f"{text[0].upper()}{text[1:]}", err=True)

    def probe_began(self, need: Need) -> None:
        if not self._verbose:
            so_far = f"{self._cost.requests} requests, {self._cost.seconds:.0f} s"
            self.doing(f"probing {PROBES[need.probe].title} ({so_far})")

    def probe_ended(self, record: ProbeRecord) -> None:
        self._cost.add(record.cost)
        if self._verbose:
            for line in record.lines:
                click.echo(printable(line), err=True)
        elif not (self._terminal or self._quiet or record.error or record.kind in self._named):
            self._named.add(record.kind)
            self._said_at = time.monotonic()
            click.echo(f"Probed {PROBES[record.kind].title} in {record.cost.seconds:.1f} s", err=True)
