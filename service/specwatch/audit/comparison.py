"""Holds one figure of each process of a deployment against its peers and its own past."""

from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import hypot, log

from specwatch.audit.peers import ENOUGH_WINDOWS, Noise, Peers, own_noise, spread
from specwatch.audit.rollouts import EDGE_STEPS, Loss, Rollouts
from specwatch.audit.tracks import Figure, Track, lowest_stretch, middle, track_of
from specwatch.checks.statistics import Change, as_loss
from specwatch_probes.prometheus.processes import Process

LEAST_CELLS = MOST_TRIES = FEW_PODS = 3
# A dip that ends by itself sooner than this is a burst of traffic.
LASTING_SECONDS = 6 * 3600
# Requests this many times longer or shorter than the peers' are other traffic.
UNLIKE = 1.5


@dataclass(frozen=True, slots=True)
class Shortfall:
    process: Process
    # Steps.
    first: int
    last: int
    figure: float
    # What a healthy process would have shown in its place, and what its peers did show.
    expected: float
    of_peers: float | None
    peers: int
    noise: float
    at_start: bool
    # Whether it was seen to begin. Otherwise the pod may always have had harder traffic.
    began: bool = True
    other_traffic: bool = False
    rollout: Loss | None = None


class Comparison:
    def __init__(
        self, pods: Sequence[Sequence[Process]], figure: Figure, least: float, step: int, opened: int
    ) -> None:
        """Each pod is its processes, in order."""
        self.figure, self.least, self.step, self._opened = figure, least, step, opened
        self.tracks: dict[Process, Track] = {}
        for pod in pods:
            predecessor = None
            for process in pod:
                if (track := track_of(process, figure, step)).values:
                    track.predecessor, predecessor = predecessor, track
                    self.tracks[process] = track
        tracks = list(self.tracks.values())
        self.fleet = Peers(tracks)
        for track in tracks:
            track.plain = self.fleet.standing_of(track)
        self.rollouts = Rollouts(tracks, self.fleet, figure, least, step, opened)
        moved = any(track.level for track in tracks)
        for track in tracks:
            track.standing = self.rollouts.peers.standing_of(track) if moved else track.plain
        self._noise = Noise((track.standing for track in tracks), tails=True)
        self._usual = {track: middle(track.standing) for track in tracks}
        # A restart can deal a pod other traffic.
        redealt = [
            after - before
            for track, after in self._usual.items()
            if after is not None and track.predecessor and (before := self._usual[track.predecessor])
        ]
        self._restart_noise = spread(redealt, tails=False) if len(redealt) >= ENOUGH_WINDOWS else 0.0
        self.shortfalls = {each.process: found for each in tracks if (found := self._shortfall(each))}

    @cached_property
    def highest(self) -> float:
        """Of the fleet's median."""
        return self.figure.of(max(map(self.fleet.at, self.fleet.by_step), default=0.0))

    def standing(self, process: Process) -> float | None:
        return self._usual[self.tracks[process]]

    def smallest_seen(self, process: Process) -> float:
        """The fraction that it could have lost against its peers, at most, without a finding."""
        track = self.tracks[process]
        noise = max(self._noise.across(len(track.values)), own_noise(track.standing))
        bar = Change(0.0, noise).bar(self.least, self._looks(len(track.values)))
        return Change(bar, 0.0).fraction_lost

    def _shortfall(self, track: Track) -> Shortfall | None:
        own, loss = self._own_shortfall(track), self.rollouts.losses.get(track)
        # One of a bad wave that does as well as before did not get the change.
        if loss and (self._usual[track] or 0.0) < loss.depth / 2:
            if own and own.figure < own.expected / 2:
                return own
            depth = loss.depth - min(self._usual[track] or 0.0, 0.0)
            return self._describe(track, slice(0, len(track.values)), depth, loss.noise, rollout=loss)
        return own

    def _own_shortfall(self, track: Track) -> Shortfall | None:
        # It must be below its peers whether or not the rollouts were measured well.
        standing = array("d", map(max, track.standing, track.plain))
        found = self._search(track, standing, 0.0)
        # A pod that is always a little low can fall further.
        if (usual := self._usual[track] or 0.0) < 0 and (found is None or found.at_start):
            return self._search(track, standing, usual) or found
        return found

    def _search(self, track: Track, standing: Sequence[float], base: float) -> Shortfall | None:
        start = 0
        for _ in range(MOST_TRIES):
            found = lowest_stretch(standing[start:], base - as_loss(self.least))
            if (depth := middle(standing[start:][found])) is None:
                return None
            # Halfway between the two levels, the edges are sharpest.
            found = lowest_stretch(standing[start:], (base + depth) / 2)
            cells = slice(start + found.start, start + found.stop)
            if shortfall := self._judge(track, standing, cells, by_its_past=base < 0):
                return shortfall
            start = cells.stop
        return None

    def _judge(
        self, track: Track, standing: Sequence[float], cells: slice, *, by_its_past: bool
    ) -> Shortfall | None:
        count, level = cells.stop - cells.start, middle(standing[cells])
        if count < LEAST_CELLS or level is None:
            return None
        earlier, later = standing[: cells.start], standing[cells.stop :]
        # A few good cells at either end are luck, unless they are many beside the rest.
        if len(earlier) < LEAST_CELLS:
            cells, earlier = slice(0, cells.stop), ()
        if len(later) < LEAST_CELLS or (middle(later) or 0.0) < level / 2:
            cells = slice(cells.start, len(standing))
        elif (track.lasts[cells.stop - 1] - track.firsts[cells.start]) * self.step < LASTING_SECONDS:
            return None

        # Beside one or two others, a gain of theirs looks the same, unless its own figure fell.
        if earlier and self.fleet.count(track.lasts[cells.start]) <= FEW_PODS:
            edge = track.values[: cells.start][-EDGE_STEPS:], track.values[cells][:EDGE_STEPS]
            if (middle(edge[0]) or 0.0) - (middle(edge[1]) or 0.0) < as_loss(self.least) / 2:
                return None

        looks, own = self._looks(count), own_noise(standing[cells])
        noise = max(self._noise.across(count), own)
        below_peers = not by_its_past and Change(-level, noise).verdict(self.least, looks) == "worse"
        fell, past = False, self._past(track, earlier)
        if past:
            before, length, restarted = past
            fall_noise = hypot(max(self._noise.along(count), own), self._noise.along(length) / 2)
            fall = Change(before - level, max(fall_noise, self._restart_noise * restarted))
            if fall.verdict(self.least, looks) == "worse" and -level >= max(as_loss(self.least), noise):
                fell, noise = True, fall.noise
            elif below_peers and before - level >= -level / 2:
                fell = True
        if not (below_peers or fell):
            return None
        began = fell or (past is None and track.process.first > self._opened)
        depth = past[0] - level if fell and past and not below_peers else -level
        return self._describe(track, cells, depth, noise, began=began)

    def _past(self, track: Track, earlier: Sequence[float]) -> tuple[float, int, bool] | None:
        """The pod's standing before, the cells that show it, and whether a restart lies between."""
        if (before := middle(earlier)) is not None:
            return before, len(earlier), False
        # A fault can outlast restarts, so the best of them counts.
        pasts, elder = [], track.predecessor
        while elder:
            half = elder.standing[: (len(elder.standing) + 1) // 2]
            if len(half) >= LEAST_CELLS and (before := middle(half)) is not None:
                pasts.append((before, len(half), True))
            elder = elder.predecessor
        return max(pasts[:LEAST_CELLS], default=None)

    def _looks(self, cells: int) -> int:
        return max(self._noise.cells // max(cells, 1), 1)

    def _describe(
        self,
        track: Track,
        cells: slice,
        depth: float,
        noise: float,
        *,
        began: bool = True,
        rollout: Loss | None = None,
    ) -> Shortfall:
        process, value = track.process, middle(track.values[cells]) or 0.0
        first = track.firsts[cells.start] if cells.start else process.first
        last = track.lasts[cells.stop - 1] if cells.stop < len(track.values) else process.last
        above_peers = middle(track.plain[cells])
        return Shortfall(
            process,
            first,
            last,
            figure=self.figure.of(value),
            expected=self.figure.of(value + depth),
            of_peers=None if above_peers is None else self.figure.of(value - above_peers),
            peers=int(middle(map(self.fleet.count, track.lasts[cells])) or 1) - 1,
            noise=noise,
            at_start=not cells.start,
            began=began,
            other_traffic=not (rollout and rollout.members > 1) and self._is_unlike(process, first, last),
            rollout=rollout,
        )

    def _is_unlike(self, process: Process, first: int, last: int) -> bool:
        peers = [each for each in self.tracks if each is not process and each.first <= last <= each.last + 1]
        own, others = _shape(process, first, last), [_shape(each, first, last) for each in peers[:20]]
        return any(
            abs(length - usual) > log(UNLIKE)
            for name, length in own.items()
            if (usual := middle(each[name] for each in others if name in each)) is not None
        )


def _shape(process: Process, first: int, last: int) -> Mapping[str, float]:
    """The logarithm of the mean length of a prompt, and of an answer."""
    total = process.total(first, last)
    lengths = {"prompt": total.prompt_tokens, "answer": total.generated}
    return {
        name: log(tokens / total.requests) for name, tokens in lengths.items() if tokens and total.requests
    }
