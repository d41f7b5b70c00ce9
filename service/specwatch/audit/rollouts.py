"""Finds the rollouts that moved a figure, by holding each wave of new processes against its elders."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, sqrt
from typing import NamedTuple

from specwatch.audit.peers import ENOUGH_WINDOWS, Noise, Peers, own_noise, spread
from specwatch.audit.tracks import Figure, Track, middle
from specwatch.checks.statistics import Change, as_loss, same_within

# Starts this close are one wave. A long rollout is several waves, each held against all before it.
WAVE_GAP_SECONDS, LONGEST_WAVE_SECONDS = 1200, 7200
OVERLAP_CELLS = 48
# The steps on each side of a wave that show whether the figure moved just then.
EDGE_STEPS = 6
DAY = 86_400


@dataclass(frozen=True, slots=True)
class Loss:
    """A level below the best that the deployment has had."""

    # When the first process started that showed it, and how far below it lies.
    began: float
    depth: float
    noise: float
    # How many older processes ran beside the new ones. With none, only before and after were compared.
    witnesses: int
    members: int


class _Measured(NamedTuple):
    level: float
    noise: float
    witnesses: int


class Rollouts:
    def __init__(
        self, tracks: Sequence[Track], fleet: Peers, figure: Figure, least: float, step: int, opened: int
    ) -> None:
        """Sets each track's `level`. Their `plain` standing must be known."""
        self.losses: dict[Track, Loss] = {}
        # Tracks that began in the period and could be held against what was there before.
        self.compared: set[Track] = set()
        # Tracks whose wave seemed to lose this much, though noise could do that.
        self.doubts: dict[Track, float] = {}
        self.peers = Peers()
        self._figure, self._least, self._step = figure, least, step
        self._noise = Noise((track.plain for track in tracks), tails=False)
        self._fleet = fleet
        self._best: dict[int | None, float] = {}
        self._loss_at: dict[float, Loss] = {}
        self._elders: list[Track] = []
        waves = self._waves(tracks, opened)
        self._looks = len(waves)
        for wave in waves:
            self._place(wave, seen_to_start=wave[0].process.first > opened)
            self._elders += wave
            for track in wave:
                self.peers.add(track)

    def _k(self, track: Track) -> int | None:
        return track.process.k if self._figure.whole == "drafts" else None

    def _waves(self, tracks: Sequence[Track], opened: int) -> list[list[Track]]:
        gap, longest = max(WAVE_GAP_SECONDS / self._step, 1), max(LONGEST_WAVE_SECONDS / self._step, 2)
        waves: list[list[Track]] = []
        latest: dict[int | None, list[Track]] = {}
        for track in sorted(tracks, key=lambda each: (each.process.first, each.process.started or 0)):
            first, wave = track.process.first, latest.get(self._k(track), [])
            if not (
                wave
                and (first > opened) == (wave[0].process.first > opened)
                and first - wave[-1].process.first <= gap
                and first - wave[0].process.first <= longest
                # What replaces a member is another wave, such as the way back.
                and all(each.process.last >= first for each in wave)
            ):
                wave = latest[self._k(track)] = []
                waves.append(wave)
            wave.append(track)
        return waves

    def _place(self, wave: list[Track], *, seen_to_start: bool) -> None:
        k, first = self._k(wave[0]), wave[0].process.first
        if not self._elders:
            self._best[k] = 0.0
            return
        latest = min(first - 1, max(each.process.last for each in self._elders))
        present = sorted(
            (each for each in self._elders if each.process.last >= latest), key=lambda each: each.level
        )
        typical = present[(len(present) - 1) // 2]
        usual, usual_k = typical.level, self._k(typical)
        self._best[usual_k] = max(self._best[usual_k], usual)
        measured = self._measure(wave, usual)
        if k not in self._best:
            # Shorter drafts are meant to accept less, but longer ones never are.
            is_longer = seen_to_start and (k or 0) > (usual_k or 0)
            self._best[k] = self._best[usual_k] if is_longer else measured.level if measured else usual
        best = self._best[k]
        known = (usual, best) if k == usual_k else (best,)
        level = min(known, key=lambda each: abs(each - (measured.level if measured else usual)))
        if measured:
            if self._is_real(level - measured.level, measured.noise):
                level = measured.level
            elif measured.noise < inf and level - measured.level >= same_within(self._least):
                self.doubts |= dict.fromkeys(wave, level - measured.level)
            if best - level >= as_loss(self._least) and level not in self._loss_at:
                began = min(each.process.started or first * self._step for each in wave)
                self._loss_at[level] = Loss(
                    began, best - level, measured.noise, measured.witnesses, len(wave)
                )
            self.compared.update(wave)
        for track in wave:
            track.level = level
            if level < best and level in self._loss_at:
                self.losses[track] = self._loss_at[level]

    def _is_real(self, loss: float, noise: float) -> bool:
        return Change(loss, noise).verdict(self._least, self._looks) in ("worse", "better")

    def _measure(self, wave: list[Track], usual: float) -> _Measured | None:
        """Infinite noise marks a level that may say which known one the wave has, and proves no new one."""
        beside, warms_up = self._beside_elders(wave), self._figure.warm_up
        if beside and not warms_up:
            verdict = Change(usual - beside.level, beside.noise).verdict(self._least, self._looks)
            if verdict != "too noisy":
                return beside
        across = self._before_and_after(wave, usual)
        if not beside:
            return across
        # A cold cache lowers the one, and a change of traffic the other, so both must show it.
        moved = beside.level - usual
        if across and across.noise < inf and (across.level - usual) * moved > moved**2 / 2:
            return beside._replace(noise=max(beside.noise / 2, (beside.noise**-2 + across.noise**-2) ** -0.5))
        return (across if warms_up and across else beside)._replace(noise=inf)

    def _beside_elders(self, wave: list[Track]) -> _Measured | None:
        levels, lengths, errors, witnesses = [], [], [], []
        for track in wave:
            steps = track.lasts[:OVERLAP_CELLS]
            gaps = [value - self.peers.at(step) for value, step in zip(track.values, steps, strict=False)]
            if (level := middle(gaps)) is None:
                continue
            # A pod that has always had harder traffic keeps it over a restart.
            always = middle(track.predecessor.plain[:OVERLAP_CELLS]) if track.predecessor else None
            levels.append(level - min(always or 0.0, 0.0) if len(wave) < ENOUGH_WINDOWS else level)
            counts = [count for count in map(self.peers.count, steps) if count]
            lengths.append(len(counts))
            witnesses.append(middle(counts) or 1)
            errors.append(own_noise(gaps))
        if not levels:
            return None
        one = max(self._noise.across(int(middle(lengths) or 1)), middle(errors) or 0.0)
        if len(levels) >= ENOUGH_WINDOWS:
            one = max(one, spread(levels, tails=False))
        elders = middle(witnesses) or 1
        # `one` was measured against a median too, whose own noise must not count twice.
        others = max(self._fleet.count(wave[0].lasts[0]) - 1, 1)
        noise = one * sqrt((_of_median(len(levels)) + _of_median(elders)) / (1 + _of_median(others)))
        # Of two or three, one alone may have a fault of its own, which is not the wave's.
        level = sorted(levels)[len(levels) // 2]
        return _Measured(level, noise, int(max(witnesses)) if max(lengths) > 1 else 0)

    def _before_and_after(self, wave: list[Track], usual: float) -> _Measured | None:
        """The step at the wave, against the steps that the fleet's figure makes at other times."""
        own, fleet = Peers(wave), sorted(self._fleet.by_step)
        earlier = [step for step in fleet if step < wave[0].process.first and self.peers.count(step)]
        later = sorted(step for step in own.by_step if step >= wave[-1].process.first)
        if not (earlier and later):
            return None

        def move(before: Sequence[int], after: Sequence[int]) -> float:
            levels = middle(map(own.at, after)), middle(map(self.peers.at, before))
            return (levels[0] or 0.0) - (levels[1] or 0.0) - usual

        edge = min(EDGE_STEPS, len(earlier), len(later))
        distance = later[edge // 2] - earlier[-1 - edge // 2]
        moves = [
            after - before
            for step in fleet[:: 1 + len(fleet) // 400]
            if (step + distance + edge <= earlier[-1] or step >= later[0])
            and (before := self._around(step, edge)) is not None
            and (after := self._around(step + distance, edge)) is not None
        ]
        if len(moves) < ENOUGH_WINDOWS:
            return None
        noise = spread([*moves, *(-move for move in moves)], tails=False)
        noise = max(noise, self._noise.across(edge) * sqrt(_of_median(len(wave))))
        # It must be there just where the new take over from the old, and last. A cache takes hours to warm.
        lasting = max((DAY if self._figure.warm_up else LONGEST_WAVE_SECONDS) // self._step, edge)
        handover = [step for step in fleet if step < later[0] and self.peers.count(step)]
        moved = move(earlier[-edge:], later[:edge])
        others = move(handover[-2:], later[:2]), move(earlier[-lasting:], later[:lasting])
        holds = all(other * moved > moved**2 / 2 for other in others)
        if self._figure.warm_up:
            moved = min(moved, others[1], key=abs)
        return _Measured(usual + moved, noise if holds else inf, 0)

    def _around(self, step: int, steps: int) -> float | None:
        return middle(map(self._fleet.at, range(step, step + steps)))


def _of_median(count: float) -> float:
    """The variance of the median of so many, as a share of the variance of one."""
    return min(1.5 / count, 1.0)
