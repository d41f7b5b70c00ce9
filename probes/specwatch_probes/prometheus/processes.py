"""Cuts a pod's series at its restarts, into what each process gained in each step."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import gcd

from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prometheus.queries import COUNTERS

Labels = Mapping[str, str]
# Labels, sorted.
Key = tuple[tuple[str, str], ...]
# A lost scrape or two is no gap. What was gained over more steps than this cannot be placed in time.
MOST_STEPS_APART = 3


@dataclass(slots=True)
class Series:
    """A step is a Unix time divided by the step's length, and holds what happened up to that time."""

    steps: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))


@dataclass(slots=True, eq=False)
class Process:
    labels: Labels
    # Unix time. For one that ran before the period and does not export its start, None.
    started: float | None
    # The first and the last step in which it was scraped.
    first: int
    last: int
    # The steps whose gains are known, and for each counter that it exports, the gain in each of them.
    steps: "array[int]"
    gains: Mapping[str, "array[float]"]
    k: int | None
    # The labels of `cache_config_info`.
    config: Labels

    def column(self, name: str, first: int, last: int) -> Sequence[float]:
        return self.gains.get(name, ())[bisect_left(self.steps, first) : bisect_right(self.steps, last)]

    def total(self, first: int, last: int) -> Counters:
        sums = {name: int(sum(self.column(name, first, last))) for name in self.gains}
        return Counters()._replace(**sums, first_tokens=sums.get("requests", 0))  # type: ignore[arg-type]

    def hits(self, first: int, last: int) -> tuple[int, int]:
        """The common divisor of the steps' hits, and how many different sums it rests on."""
        sums = set(self.column("cached_tokens", first, last)) - {0}
        return gcd(*map(int, sums)) if all(each.is_integer() for each in sums) else 0, len(sums)


def processes_of(found: dict[str, dict[Key, Series]], step: int, opened: int) -> Iterator[Process]:
    """Uses up `found`. `opened` is the first step with data: what is there by then was not seen to start."""
    # These two carry a target's labels and not its model's, so they are matched by what they share.
    of_target: dict[tuple[str, str | None], list[tuple[Labels, Series]]] = defaultdict(list)
    for name in ("started", "config"):
        for key, each in found.pop(name, {}).items():
            of_target[name, dict(key).get("instance")].append((dict(key), each))

    def shared(name: str, pod: Labels) -> list[tuple[Labels, Series]]:
        candidates = of_target[name, pod.get("instance")]
        return [each for each in candidates if all(each[0].get(key, pod[key]) == pod[key] for key in pod)]

    for key in sorted({key for name in COUNTERS for key in found[name]}):
        labels = dict(key)
        series = {name: of_pods.pop(key) for name, of_pods in found.items() if key in of_pods}
        for _, part in shared("started", labels):
            series.setdefault("started", Series()).steps.extend(part.steps)
            series["started"].values.extend(part.values)
        # In the step of a restart there are two, and the one that goes on longer is the new one.
        configs = sorted(shared("config", labels), key=lambda each: each[1].steps[-1])
        in_force = {at: config for config, part in configs for at in part.steps}
        yield from _split(labels, series, in_force, step, opened)


def _split(
    labels: Labels, series: Mapping[str, Series], configs: Mapping[int, Labels], step: int, opened: int
) -> Iterator[Process]:
    at = {name: dict(zip(each.steps, each.values, strict=True)) for name, each in series.items()}
    steps = sorted({each for name in at if name in COUNTERS for each in at[name]})
    columns = {name: [at[name].get(each) for each in steps] for name in at if name in COUNTERS}
    starts = [at.get("started", {}).get(each) for each in steps]
    falls = {
        index
        for column in columns.values()
        for index, (before, after) in enumerate(pairwise(column), 1)
        if before is not None and after is not None and after < before
    }
    cuts, known = [0], None
    for index, started in enumerate(starts):
        moved = abs(started - known) > 2 if started and known else index in falls
        if moved:
            cuts.append(index)
        known = started or (None if moved else known)

    for begin, end in pairwise([*cuts, len(steps)]):
        first, last = steps[begin], steps[end - 1]
        started = starts[end - 1] or ((first - 1) * step if first > opened else None)
        # In the step of a restart, a series that only the old process had still shows its last value.
        later = slice(min(begin + 1, end - 1), end)
        own = {name: column for name, column in columns.items() if set(column[later]) != {None}}
        for whole, part in (("drafts", "accepted"), ("prompt_tokens", "cached_tokens")):
            if not (whole in own and part in own):
                own = {name: column for name, column in own.items() if name not in (whole, part)}
        lacking = {index for column in own.values() for index in range(begin, end) if column[index] is None}
        known_gains = [
            index
            for index in range(begin + 1, end)
            if steps[index] - steps[index - 1] <= MOST_STEPS_APART
            and not (index in falls or index in lacking or index - 1 in lacking)
        ]
        gains = {
            name: array("d", [(column[index] or 0) - (column[index - 1] or 0) for index in known_gains])
            for name, column in own.items()
        }
        is_new = (starts[begin] or 0) > (first - 2) * step and begin not in lacking
        if is_new and all(not begin or (each[begin] or 0) < (each[begin - 1] or 1) for each in own.values()):
            known_gains.insert(0, begin)
            for name, column in own.items():
                gains[name].insert(0, column[begin] or 0)
        k = at.get("k", {}).get(last)
        if not k and (drafts := sum(gains.get("drafts", ()))):
            k = round(sum(gains.get("drafted", ())) / drafts)
        yield Process(
            labels,
            started,
            first,
            last,
            array("q", [steps[index] for index in known_gains]),
            gains,
            int(k) if k else None,
            configs.get(last, {}),
        )
