"""The one path that scrapes take, so that the monitor's and the probes' own readings stay in order."""

import asyncio
from collections.abc import Callable

from specwatch_probes.client.protocol import Client
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.metrics.traffic import Subtraction, TrafficMeter, Window


class Observer:
    def __init__(self, client: Client, on_window: Callable[[Scrape, Window], None]) -> None:
        self.client = client
        self.meter = TrafficMeter()
        # Whether this process streams several steps in one chunk. None until that has been tried.
        self.merges_steps: bool | None = None
        self._on_window = on_window
        self._one_at_a_time = asyncio.Lock()
        self._held = False
        self._windows_to_drop = 0

    async def scrape(self, *, hold: bool = False) -> Scrape:
        """With `hold`, the window that begins here stays open until `release`: a probe is in it."""
        async with self._one_at_a_time:
            scrape = await self.client.scrape()
            if not self._held:
                self._close_window(scrape, None)
                self._held = hold
            return scrape

    def release(self, scrape: Scrape, less_probe: Subtraction) -> None:
        self._held = False
        self._close_window(scrape, less_probe)

    def abandon(self) -> None:
        """Gives up a window whose probe cannot be subtracted, and the next, where its abort may land."""
        if self._held:
            self._held, self._windows_to_drop = False, 2

    def _close_window(self, scrape: Scrape, less_probe: Subtraction | None) -> None:
        restarts, window = self.meter.restarts, self.meter.observe(scrape, less_probe)
        if self.meter.restarts != restarts:
            self.merges_steps = None
        if self._windows_to_drop:
            self._windows_to_drop -= 1
            window = {}
        self._on_window(scrape, window)
