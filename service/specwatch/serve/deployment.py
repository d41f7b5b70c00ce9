"""What the discovered pods of one deployment share: a baseline, a quarantine, and turns to be probed."""

import asyncio
import logging
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from math import ceil, sqrt
from statistics import fmean, median

from specwatch.checks.reasoning.track import ACCEPT, Track
from specwatch.checks.statistics import Change
from specwatch.engine.quarantine import Builds
from specwatch.history.server_history import ServerHistory
from specwatch.model.result import ProbeKind
from specwatch.serve.shelf import Shelf
from specwatch_probes.errors import InputError

# The share of the pods that may have a probe in flight at once.
PROBED_AT_ONCE = 0.1
DEPARTED_KEPT = 50
LEAST_PEERS = 3

log = logging.getLogger("specwatch")


class Deployment:
    def __init__(self, history: ServerHistory) -> None:
        self.shelf = Shelf(history)
        self.builds: Builds = {}
        self._history = history
        self._pods = 0
        self._in_flight: list[ProbeKind] = []
        self._freed = asyncio.Event()
        # Every pod that has a history, the present ones last.
        self._remembered: list[str] = []
        with suppress(InputError):
            self._remembered = history.recall("pods") or []

    @asynccontextmanager
    async def turn(self, kind: ProbeKind, passed: Collection[ProbeKind]) -> AsyncIterator[None]:
        """A probe that no pod of this build has passed goes to one at a time."""
        while len(self._in_flight) >= max(ceil(self._pods * PROBED_AT_ONCE), 1) or (
            kind in self._in_flight and kind not in passed
        ):
            self._freed.clear()
            await self._freed.wait()
        self._in_flight.append(kind)
        try:
            yield
        finally:
            self._in_flight.remove(kind)
            self._freed.set()

    def keep(self, present: Collection[str]) -> None:
        """Erases the history of all but the latest pods that have left."""
        self._pods = len(present)
        departed = [name for name in self._remembered if name not in present]
        for name in departed[:-DEPARTED_KEPT]:
            ServerHistory(self._history.database, name).erase()
        if (remembered := [*departed[-DEPARTED_KEPT:], *sorted(present)]) != self._remembered:
            self._remembered = remembered
            self._history.remember("pods", remembered)
            self._history.commit()

    def hold_against_peers(self, tracks: dict[str, Track]) -> None:
        """`tracks` are against one self-made baseline. If most pods beat it, it came from a weak one."""
        changes = {
            name: trend.change
            for name, track in tracks.items()
            if ACCEPT in track.latest and (trend := track.trend(ACCEPT))
        }
        if len(changes) < LEAST_PEERS:
            return
        middle = median(each.loss for each in changes.values())
        # A median is a quarter noisier than a mean, and the baseline's own error does not average out.
        shared = max(tracks[name].latest[ACCEPT].shared for name in changes)
        noise = sqrt(1.25**2 * fmean(each.noise**2 for each in changes.values()) / len(changes) + shared)
        if Change(middle, noise).verdict(next(iter(tracks.values())).least(ACCEPT)) == "better":
            log.info(
                "%s: most pods accept more than the baseline, so one of them sets the next",
                self._history.server,
            )
            self.shelf.retire(barred={name for name, each in changes.items() if each.loss > middle / 2})
