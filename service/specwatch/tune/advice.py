"""What `tune` concludes from its curves: the k for each load, and the config that sets it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import groupby, pairwise
from math import isqrt, log
from statistics import geometric_mean
from typing import Any

from specwatch.checks.estimates import along
from specwatch.model.profile import MOST_STREAMS
from specwatch.model.report import Server
from specwatch.tune.predict import Curves, Point
from specwatch_probes.versions import release

K, SCHEDULE = "num_speculative_tokens", "num_speculative_tokens_per_batch_size"
FIRST_RELEASE_WITH_SCHEDULE = (0, 24, 0)
# A prediction must beat what was measured by this much to be picked.
MEASURED_BONUS = 1.01

Config = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Best:
    concurrency: int
    k: int
    speedup: float
    measured: bool


@dataclass(frozen=True, slots=True)
class Confirmation:
    """A prediction, beside what a later launch measured."""

    concurrency: int
    k: int
    predicted: float
    measured: float

    @property
    def miss(self) -> float:
        return abs(self.predicted / self.measured - 1)


@dataclass(frozen=True, slots=True)
class Tuning:
    server: Server
    best: list[Best]
    # None when no speculation is best.
    speculative_config: Config | None
    # The number of streams from which no k pays, if that lies within the loads.
    loses_from: int | None
    curves: Curves
    launches: int = 0
    confirmations: list[Confirmation] = field(default_factory=list)
    # False when the last launch still contradicted the prediction.
    settled: bool = True
    notes: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)


def advise(server: Server, curves: Curves, config: Config, *, by_load: bool) -> Tuning:
    picks = {streams: pick(curve) for streams, curve in curves.items()}
    ks = {streams: point.k if by_load else pick(overall(curves)).k for streams, point in picks.items()}
    advised = configured(config, ks)
    notes = []
    if any(point is curves[streams][-1] for streams, point in picks.items()):
        notes.append(
            "The largest k that was tried is the best at some load, so a larger one may be better still."
        )
    if advised is None:
        notes.append(
            "A faulty drafter looks the same as one that does not pay: `specwatch check` tells them apart."
        )
    elif SCHEDULE in advised:
        notes.append("With a k for each batch size, vLLM may give up full CUDA graphs: its log says so.")
        if 0 in ks.values():
            notes.append("Where the config sets k to 0 the drafter stays loaded, and costs a little time.")
    if not by_load and len({point.k for point in picks.values()}) > 1:
        notes.append("This server takes one k for all loads, so the config has the best on average.")
    best = [Best(streams, point.k, point.speedup, point.measured) for streams, point in picks.items()]
    return Tuning(server, best, advised, _loses_from(curves), curves, notes=notes)


def pick(curve: Sequence[Point]) -> Point:
    return max(curve, key=lambda point: point.speedup * (MEASURED_BONUS if point.measured else 1))


def overall(curves: Curves) -> list[Point]:
    """The mean over all loads, for a server that takes only one k."""
    return [
        Point(
            points[0].k,
            geometric_mean(point.tokens_per_second for point in points),
            geometric_mean(point.speedup for point in points),
            all(point.measured for point in points),
        )
        for points in zip(*curves.values(), strict=False)
    ]


def takes_schedule(server: Server) -> bool:
    # With data parallelism vLLM ignores it.
    return (release(server.version) or (0, 0, 0)) >= FIRST_RELEASE_WITH_SCHEDULE and server.engines == 1


def configured(config: Config, ks: Mapping[int, int]) -> Config | None:
    """The config with this k at each load. The k changes halfway between loads, by ratio."""
    if not any(ks.values()):
        return None
    changed = {key: value for key, value in config.items() if key != SCHEDULE} | {K: max(ks.values())}
    if len(set(ks.values())) == 1:
        return changed
    loads = sorted(ks)
    # vLLM keeps the last range's k beyond its end.
    ends = [*(isqrt(lower * upper) for lower, upper in pairwise(loads)), MOST_STREAMS]
    ranges: list[list[int]] = []
    for k, same in groupby(zip(loads, ends, strict=True), lambda each: ks[each[0]]):
        ranges.append([ranges[-1][1] + 1 if ranges else 1, max(end for _, end in same), k])
    return changed | {SCHEDULE: ranges}


def _loses_from(curves: Curves) -> int | None:
    gains = {streams: log(max(point.speedup for point in curve[1:])) for streams, curve in curves.items()}
    paying = [streams for streams, curve in curves.items() if pick(curve).k]
    losing = min((streams for streams in curves if streams > max(paying, default=0)), default=None)
    if losing is None or not paying:
        return losing
    ends = {log(streams): gains[streams] for streams in (max(paying), losing)}
    return next((each for each in range(max(paying) + 1, losing) if along(ends, log(each)) <= 0), losing)
