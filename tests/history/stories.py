"""A real monitor watches a simulated server through faults, outages and fixes, in virtual time."""

import asyncio
import csv
import io
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from click.testing import CliRunner

from specwatch.cli import main
from specwatch.model.settings import Budgets
from specwatch.simulator import Profile, Simulator, Steady
from tests.support import virtual_time
from tests.support.inspecting import watching

BEGAN = datetime(2025, 3, 1, tzinfo=UTC).timestamp()
HEALTHY = Profile(traffic=Steady(users=2, accept_length=4.2), k=6)
HOUR, LOOK_SECONDS = 3600, 15


def restart(*faults, **changes):
    return lambda simulator: simulator.restart(replace(HEALTHY, faults=faults, **changes))


def set_faults(*faults):
    return lambda simulator: simulator.set_faults(*faults)


@dataclass
class Truth:
    """What a watcher of the status page saw."""

    # When each act began.
    acts: list[float] = field(default_factory=list)
    # Each finding's check, when it was first seen, and when its check was first seen to be ok again.
    findings: list[list] = field(default_factory=list)

    def see(self, at, report):
        for result in report.checks:
            standing = [each for each in self.findings if each[0] == result.id and len(each) == 2]
            if result.is_finding and not standing:
                self.findings.append([result.id, at])
            elif standing and result.state in ("ok", "skipped"):
                standing[0].append(at if result.state == "ok" else None)


def tell(folder, *acts, seed=1, profile=HEALTHY, **settings):
    """An act is what happens and the seconds that follow. "leave" and "return" stop and start specwatch."""
    simulator, truth = Simulator(profile, seed), Truth()
    settings = {"budgets": Budgets(scrape_seconds=LOOK_SECONDS)} | settings

    async def story():
        clock = asyncio.get_running_loop().time
        async with AsyncExitStack() as specwatch:
            for action, seconds in acts:
                truth.acts.append(BEGAN + clock())
                if action == "leave":
                    watched = await specwatch.aclose()
                elif action == "return":
                    watch = watching(
                        simulator, folder, seed=seed, wall_clock=lambda: BEGAN + clock(), **settings
                    )
                    watched = await specwatch.enter_async_context(watch)
                else:
                    action(simulator)
                for _ in range(seconds // LOOK_SECONDS):
                    await asyncio.sleep(LOOK_SECONDS)
                    if watched:
                        truth.see(BEGAN + clock(), watched.monitor.report)
            truth.acts.append(BEGAN + clock())

    virtual_time.run(story())
    return truth


def minute(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%d %H:%M")


def seconds(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


class Told:
    """What `specwatch report` says about a period."""

    def __init__(self, folder, until, since=BEGAN):
        period = [datetime.fromtimestamp(at, UTC).isoformat() for at in (since, until)]
        self._arguments = ["report", "--data-dir", str(folder), "--since", period[0], "--until", period[1]]
        self.markdown = self.written("markdown")

    def written(self, form):
        done = CliRunner().invoke(main, [*self._arguments, "--format", form], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    def section(self, title):
        return self.markdown.partition(f"### {title}\n")[2].partition("\n### ")[0]

    def table(self, title):
        lines = [line for line in self.section(title).splitlines() if line.startswith("| ")]
        return [line[2:-2].split(" | ") for line in lines[2:]]

    def steps(self, figure):
        rows = self.table("Changes in the server") + self.table("Changes in users' figures")
        return [(seconds(at), old, new, restart) for at, name, old, new, restart in rows if name == figure]

    def levels(self, figure):
        return next(row[1:3] for row in self.table("Levels") if row[0] == figure)

    @property
    def csv(self):
        return list(csv.DictReader(io.StringIO(self.written("csv"))))
