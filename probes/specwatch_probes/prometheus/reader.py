"""Reads a period of vLLM's series, in steps and slabs that keep each answer small."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from specwatch_probes.errors import InputError, ServerError
from specwatch_probes.prometheus.api import Prometheus, TooMuchError, selector
from specwatch_probes.prometheus.processes import Key, Labels, Process, Series, processes_of
from specwatch_probes.prometheus.queries import ANY_NAME, COUNTERS, PREFIX, Queries

# Points of one metric over all pods: in the whole period, and in one answer.
MOST_POINTS, SLAB_POINTS = 360_000, 60_000
# Prometheus refuses more than 11,000 for a series.
MOST_STEPS = 10_000
STEPS = (1, 5, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21_600, 43_200, 86_400)
CENSUS_WINDOWS = 24
AT_ONCE = 3
MOST_HALVINGS = 6

# A series' labels, with its points.
_Matrix = list[tuple[Key, Series]]


@dataclass(slots=True)
class Reading:
    step: int
    # The first step with any data, and the last of the period.
    first: int
    last: int
    processes: list[Process] = field(default_factory=list)
    # Targets whose latest scrape failed, by job and instance.
    failing: set[tuple[str, str]] = field(default_factory=set)
    # By job and model, how many of the latest prompts were at most each length.
    prompt_lengths: dict[tuple[str, str], list[tuple[float, int]]] = field(default_factory=dict)
    # Why it may be incomplete.
    problems: list[str] = field(default_factory=list)


class Reader:
    def __init__(self, prometheus: Prometheus, progress: Callable[[int, int], None]) -> None:
        self._prometheus, self._progress = prometheus, progress
        self._problems: dict[str, None] = {}
        self._pool = ThreadPoolExecutor(AT_ONCE)

    def read(self, matchers: Sequence[tuple[str, str]], began: float, ended: float) -> Reading:
        try:
            return self._read(matchers, began, ended)
        except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
            raise ServerError(f"{self._prometheus.url} gave an answer that is not Prometheus's") from error
        finally:
            self._pool.shutdown(wait=False, cancel_futures=True)

    def _read(self, matchers: Sequence[tuple[str, str]], began: float, ended: float) -> Reading:
        wanted = selector("", [ANY_NAME, *(text for _, text in matchers)])
        period = {"match[]": wanted, "start": int(began), "end": ceil(ended)}
        jobs = self._pool.submit(self._get, "label/job/values", period)
        # The cache's settings have no model label, so a matcher must not hide their name.
        names = set(self._get("label/__name__/values", period))
        names |= {f"{stem[0]}cache_config_info" for name in names if (stem := re.match(PREFIX, name))}
        queries = Queries(names, jobs.result(), matchers)
        began, pods, scrape_seconds = self._census(queries, began, ended)

        span = ended - began
        least = max(span * pods / MOST_POINTS, span / MOST_STEPS, min(span / 60, 60), scrape_seconds * 0.98)
        step = next((each for each in STEPS if each >= least), ceil(least))
        # Steps end on round times, where a query frontend would move them anyway.
        last = ceil(ended / step) if ended > time.time() - step else int(ended // step)
        first, slab = int(began // step), max(SLAB_POINTS // pods, 1)
        failing = self._pool.submit(self._instant, queries.failing_targets(), ended)
        lengths = self._pool.submit(self._instant, queries.prompt_lengths(ceil(min(span, 3600))), ended)
        slabs = [
            (name, self._pool.submit(self._range, query, start, min(start + slab - 1, last), step))
            for start in range(first, last + 1, slab)
            for name, query in queries.series(step).items()
        ]
        found: dict[str, dict[Key, Series]] = defaultdict(lambda: defaultdict(Series))
        total = len(slabs)
        while slabs:
            name, answer = slabs.pop(0)
            for key, part in answer.result():
                found[name][key].steps.extend(part.steps)
                found[name][key].values.extend(part.values)
            self._progress(total - len(slabs), total)

        firsts = [each.steps[0] for name in COUNTERS for each in found[name].values()]
        if not firsts:
            raise self._nothing_found(matchers)
        reading = Reading(step, min(firsts), last)
        reading.processes = list(processes_of(found, step, reading.first))
        reading.failing = {(each.get("job", ""), each.get("instance", "")) for each, _ in failing.result()}
        for labels, count in sorted(lengths.result(), key=lambda each: float(each[0]["le"])):
            model = labels.get("job", ""), labels.get("model_name", "")
            reading.prompt_lengths.setdefault(model, []).append((float(labels["le"]), round(count)))
        reading.problems = list(self._problems)
        return reading

    def _census(self, queries: Queries, began: float, ended: float) -> tuple[float, int, float]:
        """Where the data begin, how many pods run at once, and the seconds between their scrapes."""
        while True:
            window = ceil((ended - began) / CENSUS_WINDOWS)
            first, last = int(began // window) + 1, ceil(ended / window)
            samples = queries.samples_per_series(window)
            if not samples:
                raise self._nothing_found(queries.matchers)
            most = self._pool.submit(self._range, f"max({samples})", first, last, window)
            pods = self._range(f"count(count without (engine, source) ({samples}))", first, last, window)
            if not pods:
                raise self._nothing_found(queries.matchers)
            counts = sorted(count for _, part in pods for count in part.values)
            start = max(began, (pods[0][1].steps[0] - 1) * window)
            if start - began < (ended - began) / 2 or window < 60:
                in_window = max((max(part.values) for _, part in most.result()), default=1)
                # One sample in a window says only that scrapes are no closer, and the gaps say the rest.
                seen = [each for _, part in pods for each in part.steps]
                apart = (seen[-1] - seen[0]) / (len(seen) - 1) if in_window == 1 and len(seen) > 1 else 1
                return start, ceil(counts[len(counts) // 2]), window * apart / in_window
            began = start

    def _nothing_found(self, matchers: Sequence[tuple[str, str]]) -> ServerError:
        matching = " that match" if matchers else ""
        reason = next(iter(self._problems), "check --since, --match and that it scrapes vLLM's own /metrics")
        return ServerError(f"{self._prometheus.url} gave no vLLM series{matching} in this period: {reason}")

    def _get(self, path: str, parameters: Mapping[str, object]) -> Any:
        data, warnings = self._prometheus.get(path, parameters)
        self._problems.update(dict.fromkeys(f"Prometheus warned: {warning}" for warning in warnings))
        return data

    def _instant(self, query: str, at: float) -> list[tuple[Labels, float]]:
        try:
            result = self._get("query", {"query": query, "time": at})["result"]
        except (ServerError, InputError) as error:
            self._problems[str(error)] = None
            return []
        return [(each["metric"], float(each["value"][1])) for each in result]

    def _range(self, query: str, first: int, last: int, step: int, halvings: int = 0) -> _Matrix:
        parameters = {"query": query, "start": first * step, "end": last * step, "step": step}
        try:
            result = self._get("query_range", parameters)["result"]
        except TooMuchError:
            if first == last or halvings == MOST_HALVINGS:
                raise
            middle = (first + last) // 2
            halves = ((first, middle), (middle + 1, last))
            return [each for half in halves for each in self._range(query, *half, step, halvings + 1)]
        matrix = []
        for each in result:
            series = Series()
            # NaN fails the comparison, and is left out like any other lost scrape.
            points = [(at, value) for at, text in each["values"] if 0 <= (value := float(text)) < 2**63]
            series.steps.extend([round(at / step) for at, _ in points])
            series.values.extend([value for _, value in points])
            if points:
                matrix.append((tuple(sorted(each["metric"].items())), series))
        return matrix
