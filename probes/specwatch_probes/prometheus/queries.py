"""The PromQL for vLLM's series, under whichever of their names a Prometheus holds."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from specwatch_probes.prometheus.api import any_of, selector

# Some collectors take no colon, and KServe's monitor adds a prefix.
PREFIX = "(?:kserve_)?vllm[:_]"
_BY_SOURCE = "prompt_tokens_by_source"
# production-stack's router has gauges with these old names, and no model.
_OLD_QUERIES, _OLD_HITS = (f'gpu_prefix_cache_{name} model_name!=""' for name in ("queries", "hits"))
_LOCAL_HITS = f'{_BY_SOURCE} source="local_cache_hit"'
# For each field of `Counters`, the series that give it, the best first. A matcher may follow the name.
COUNTERS = {
    "drafts": ("spec_decode_num_drafts",),
    "drafted": ("spec_decode_num_draft_tokens",),
    "accepted": ("spec_decode_num_accepted_tokens",),
    "prompt_tokens": (_BY_SOURCE, "prefix_cache_queries", _OLD_QUERIES),
    "cached_tokens": (_LOCAL_HITS, "prefix_cache_hits", _OLD_HITS),
    "generated": ("generation_tokens",),
    "requests": ("request_success",),
    "preemptions": ("num_preemptions",),
}
_START = "process_start_time_seconds"
_POSITIONS, _CONFIG = "spec_decode_num_accepted_tokens_per_pos", "cache_config_info"
# Any of these shows that a target is a vLLM engine.
_SIGNS = (*COUNTERS["generated"], *COUNTERS["drafts"], *COUNTERS["prompt_tokens"])
_STEMS = sorted({each.split()[0] for stems in COUNTERS.values() for each in stems} | {_POSITIONS, _CONFIG})
ANY_NAME = f'__name__=~"{PREFIX}({"|".join(_STEMS)})(_total)?"'


# Pods that agree in these are one deployment, and share their traffic.
DEPLOYMENT_LABELS = ("cluster", "namespace", "job", "llm_isvc_name", "llm_isvc_role", "model_name")
# Two Prometheuses that scrape one pod give it twice, under one of these labels.
_COPIES = "replica, prometheus_replica, __replica__, receive_replica"
_PARTS = "engine, source, finished_reason"


def engine_targets(matchers: Sequence[tuple[str, str]], seconds: int) -> str:
    """The job and instance of each target that has lately shown itself to be vLLM."""
    name = f'__name__=~"{PREFIX}(generation_tokens|spec_decode_num_drafts|prefix_cache_queries)(_total)?"'
    series = selector("", [name, *(text for _, text in matchers)])
    return f"count by (job, instance) (last_over_time({series}[{seconds}s]))"


@dataclass(frozen=True, slots=True)
class Queries:
    # What Prometheus holds in the period.
    names: Collection[str]
    jobs: Sequence[str]
    matchers: Sequence[tuple[str, str]]

    def samples_per_series(self, seconds: int) -> str:
        return " or ".join(f"count_over_time({each}[{seconds}s])" for each in self._signs())

    def series(self, seconds: int) -> dict[str, str]:
        """Each gives a pod's last value in every step. Whole values keep a hit's size, which rates lose."""

        def last(selectors: Sequence[str], reduce: str) -> str:
            return " or ".join(
                f"{reduce} (max without ({_COPIES}) (last_over_time({each}[{seconds}s])))"
                for each in selectors
            )

        total = f"sum without ({_PARTS})"
        queries = {field: last(self._selectors(stems), total) for field, stems in COUNTERS.items()}
        if positions := last(self._selectors([_POSITIONS]), "max without (engine)"):
            queries["k"] = f"count without (position) ({positions})"
        queries["config"] = last(self._selectors([_CONFIG], of_model=False), "max without (engine)")
        renamed = any(name.startswith("kserve_") for name in self.names)
        start_time = f'__name__=~"(kserve_)?{_START}"' if renamed else f'__name__="{_START}"'
        started = selector("", [start_time, *self._of_targets()])
        queries["started"] = last([started], "") + f" and on (job, instance) ({last(self._signs(), '')})"
        return {name: query for name, query in queries.items() if query}

    def failing_targets(self) -> str:
        return f"max without ({_COPIES}) ({selector('up', self._of_targets())}) == 0"

    def prompt_lengths(self, seconds: int) -> str:
        name = f'__name__=~"{PREFIX}request_prompt_tokens_bucket"'
        buckets = selector("", [name, *(text for _, text in self.matchers)])
        return f"sum by (job, model_name, le) (increase({buckets}[{seconds}s]))"

    def _signs(self) -> list[str]:
        return next(filter(None, (self._selectors([stem]) for stem in _SIGNS)), [])

    def _selectors(self, stems: Sequence[str], *, of_model: bool = True) -> list[str]:
        matchers = [text for _, text in self.matchers] if of_model else self._of_targets()
        return [
            selector(name, [*own, *matchers])
            for stem, *own in map(str.split, stems)
            for name in sorted(self.names)
            if re.fullmatch(f"{PREFIX}{stem}(_total)?", name)
        ]

    def _of_targets(self) -> list[str]:
        """For series that carry the target's labels and not the model's."""
        matchers = [text for label, text in self.matchers if label not in ("model_name", "engine")]
        return [any_of("job", self.jobs), *matchers] if self.jobs else matchers
