"""Every round of fixed prompts since a baseline, over all restarts, as losses against it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from specwatch.checks.noise import MOST_ROUNDS, Point
from specwatch.checks.reasoning.rounds import Loss, accept_losses
from specwatch.checks.reasoning.speed import Pace, Slowing, pace_of, slowing
from specwatch.checks.statistics import as_loss
from specwatch.checks.trend import ROUNDS_TO_SUSPECT, Trend, follow
from specwatch.model.report import Report
from specwatch.model.settings import Thresholds
from specwatch_probes.prompts.fixed import FixedRound

# The series. Each prompt has one more, under its name after `ACCEPT` and a colon.
ACCEPT, SPEED = "accept", "speed"
# Four days of routine rounds.
MOST_POINTS = 384
# Each prompt is one more chance of a fluke, so one alone must lose this many times more than all together.
ONE_PROMPT = 2.5


@dataclass(slots=True)
class Memo:
    """What outlasts specwatch."""

    # For each series, the points of each process that had any. The last list is this process's.
    points: dict[str, list[list[Point]]] = field(default_factory=dict)
    # Speeds under loads that the baseline never met.
    learnt: list[Pace] = field(default_factory=list)
    # The latest of them, after which no round has yet shown the server up to speed under a known load.
    on_trial: list[Pace] = field(default_factory=list)


class Track:
    def __init__(self, baseline: Report, thresholds: Thresholds, memo: Memo | None = None) -> None:
        """Without a memo, it begins in the baseline's own process."""
        self.thresholds = thresholds
        self.memo = memo or Memo()
        # Of the latest round that each series could use.
        self.latest: dict[str, Loss] = {}
        self.latest_slowing: Slowing | None = None
        self._baseline = baseline.probes.rounds
        paces = (pace_of(each, speculates=bool(baseline.server.speculates)) for each in self._baseline)
        self.paces = [pace for pace in paces if pace]
        self._trends: dict[tuple[str, float], Trend] = {}
        for number, each in enumerate(self._baseline if memo is None else ()):
            at = (baseline.created or 0.0) - len(self._baseline) + number
            self._add_accept(at, self._baseline[:number], each)
            if (pace := pace_of(each, speculates=bool(baseline.server.speculates))) is not None:
                self._add_speed(at, pace)

    @property
    def references(self) -> list[Pace]:
        return self.paces + self.memo.learnt + self.memo.on_trial

    def start_again(self) -> None:
        for processes in self.memo.points.values():
            processes += [[]] if processes[-1] else []
        self.latest, self.latest_slowing, self._trends = {}, None, {}

    def add(self, at: float, earlier: Sequence[FixedRound], new: FixedRound, *, speculates: bool) -> None:
        confirmed = {name: trend for name in (ACCEPT, SPEED) if (trend := self.trend(name))}
        self._add_accept(at, earlier, new)
        if (pace := pace_of(new, speculates=speculates)) is not None:
            self._add_speed(
                at,
                pace,
                trusted=SPEED in confirmed and confirmed[SPEED].state == "ok" and not self.leans(SPEED),
            )
        for name, before in confirmed.items():
            if before.state == "regressed" and (now := self.trend(name)) and now.state != "regressed":
                self._keep_out_of_noise(name, before, now)

    def least(self, series: str) -> float:
        if series == SPEED:
            return self.thresholds.slowdown
        return min(self.thresholds.accept_loss * (1 if series == ACCEPT else ONE_PROMPT), 0.9)

    def points(self, series: str) -> list[Point]:
        """Of this process."""
        return self.memo.points.get(series, [[]])[-1]

    def trend(self, series: str) -> Trend | None:
        """None until this process has had a round that the series could use."""
        key = (series, self.least(series))
        if key not in self._trends and self.points(series):
            self._trends[key] = follow(self.memo.points[series], key[1])
        return self._trends.get(key)

    def leans(self, series: str) -> bool:
        """A cheap test of whether its trend could be a finding."""
        losses = [each.loss for each in self.points(series)[-MOST_ROUNDS:]]
        endings = (losses, losses[-ROUNDS_TO_SUSPECT:]) if losses else ()
        return any(fmean(ending) > 0.75 * as_loss(self.least(series)) for ending in endings)

    def _add_accept(self, at: float, earlier: Sequence[FixedRound], new: FixedRound) -> None:
        if found := accept_losses(self._baseline, earlier, new):
            together, by_prompt = found
            self._add(ACCEPT, at, together)
            for name, loss in by_prompt.items():
                self._add(f"{ACCEPT}:{name}", at, loss)

    def _add_speed(self, at: float, pace: Pace, *, trusted: bool = False) -> None:
        memo, least = self.memo, as_loss(self.thresholds.slowdown)
        found = slowing(self.paces + memo.learnt, pace)
        if found and (found.load == "like" or (found.load == "lighter" and found.loss.loss >= least)):
            # A fault may have begun just as the load changed.
            kept = memo.on_trial if found.loss.loss < least else []
            memo.learnt, memo.on_trial = (memo.learnt + kept)[-2 * MOST_ROUNDS :], []
        elif memo.on_trial:
            found = slowing(self.references, pace)
        self.latest_slowing = found
        if found is None:
            return
        is_slower = found.loss.loss >= least
        # A load that is new has no reference. Only a process that is up to speed elsewhere may give it one.
        if trusted and (found.load == "heavier" or (found.load == "lighter" and not is_slower)):
            memo.on_trial = [*memo.on_trial, pace][-MOST_ROUNDS:]
            self._add(SPEED, at, found.loss._replace(loss=0.0))
        elif not (found.load == "heavier" and is_slower):
            self._add(SPEED, at, found.loss)

    def _add(self, series: str, at: float, loss: Loss) -> None:
        processes = self.memo.points.setdefault(series, [[]])
        figures = (round(each, 6) for each in (loss.loss, loss.chance, loss.shared))
        processes[-1].append(Point(round(at), *figures))
        if sum(map(len, processes)) > MOST_POINTS:
            del processes[0][0]
            processes[:] = filter(None, processes)
        self.latest[series], self._trends = loss, {}

    def _keep_out_of_noise(self, name: str, before: Trend, now: Trend) -> None:
        """The rounds of a fault that has healed would pass for slow noise, and hide the next."""
        if now.state == "ok" or self.points(name)[-1].loss < before.change.loss / 3:
            for series in (each for each in self.memo.points if each.partition(":")[0] == name):
                points, bar = self.points(series), before.change.loss / 2
                first = len(points) - before.rounds - 1
                while first > 0 and points[first - 1].loss > bar:
                    first -= 1
                del points[max(first, 0) : -1]
            self._trends = {}
