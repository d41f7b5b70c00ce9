"""Reads vLLM's `/metrics` page, with its old and new names."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache
from typing import Literal

from prometheus_client.parser import text_string_to_metric_families

from specwatch_probes.errors import InputError
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.other_programs import is_router
from specwatch_probes.metrics.scrape import CacheConfig, Engine, Lifetime, Scrape
from specwatch_probes.text import printable
from specwatch_probes.versions import releases_shown

MAX_PAGE_BYTES = 32 << 20
MAX_SERIES_CHARS = 16_384
MAX_ENGINES = 1024
MAX_POSITIONS = 256

START_TIME = "process_start_time_seconds"
# Series that exist only with a KV connector, even before it has been asked anything.
_OFFLOADERS = ("kv_offload_", "simple_kv_offload_", "hf3fs_", "hisparse_", "umbp_", "mooncake_store_")
_CONNECTORS = ("nixl_", "mooncake_", *_OFFLOADERS)
_EXTERNAL_TOKENS = "prompt_tokens_by_source_total/external_kv_transfer"
# One histogram, by its name from 0.10.2 and by the one before. Some releases export both.
_TOKEN_GAPS = ("inter_token_latency_seconds", "time_per_output_token_seconds")
_NAMES = (
    r"spec_decode_(?:num_(?:drafts|(?:draft|emitted)_tokens|(?:accepted|verified)_tokens(?:_per_pos)?)_total"
    r"|efficiency)|(?:gpu_|external_)?prefix_cache_(?:queries|hits)_total|gpu_prefix_cache_hit_rate"
    r"|prompt_tokens_by_source_total|generation_tokens_total|num_preemptions_total|request_success_total"
    r"|time_to_first_token_seconds_count|num_requests_(?:running|waiting)|(?:kv|gpu)_cache_usage_perc"
    rf"|(?:{'|'.join(_TOKEN_GAPS)})_(?:sum|count)"
    r"|request_queue_time_seconds_count|request_prompt_tokens_bucket"
    rf"|engine_sleep_state|cache_config_info|(?:{'|'.join(_CONNECTORS)})\w{{0,60}}(?:total|count|info)"
)
# Each pattern begins with a literal, which lets the search skip the histograms that fill the page. Each
# takes the rest of its line whether or not that is a sample, so that no line is searched twice.
_LABELS_AND_VALUE = (
    r"(?:\{[^\n]*\})?)(?:[ \t]+([-+]?(?:\d[\d.eE+-]{0,40}|NaN|Inf))(?:[ \t]+\d{1,20})?[ \t\r]*$|[^\n]*)"
)
_SAMPLES = (
    re.compile(rf"(vllm[:_](?:{_NAMES}){_LABELS_AND_VALUE}", re.MULTILINE),
    re.compile(rf"({START_TIME}{_LABELS_AND_VALUE}", re.MULTILINE),
)
# The label that tells a metric's series apart, where it has one that matters.
_VARIANT_LABELS = ("position", "source", "sleep_state", "le")


def find_samples(text: str) -> Iterator[re.Match[str]]:
    """Each sample that specwatch uses, as a match of its series and its value."""
    for pattern in _SAMPLES:
        yield from (found for found in pattern.finditer(text) if found[2])


def parse_page(text: str) -> Scrape | None:
    """None when the page holds no series of a vLLM engine."""
    if is_router(text):
        return None
    return build_scrape({sample[1]: sample[2] for sample in find_samples(text)})


def build_scrape(samples: Mapping[str, str]) -> Scrape | None:
    by_pod: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    config: Mapping[str, str] = {}
    starts: dict[str, float] = {}
    model = None
    for series, text in samples.items():
        name, pod, engine, labels = _parse_series(series)
        if name == "cache_config_info":
            config = labels
        elif name == START_TIME:
            starts[pod] = _number(name, text)
        else:
            of_engine = by_pod[pod][engine]
            of_engine[name] = of_engine.get(name, 0.0) + _number(name, text)
            model = model or labels.get("model_name")
    # A sum over the pods of a federated page would hide a dead one.
    values = {
        rank if len(by_pod) == 1 else f"{pod} (engine {rank})" if len(ranks) > 1 else pod or "unnamed": each
        for pod, ranks in by_pod.items()
        for rank, each in ranks.items()
    }
    started = max((at for pod, at in starts.items() if pod in by_pod or len(starts) == 1), default=None)
    # Only V1 gives this series an engine. V0 creates its other series at their first use.
    old_config = bool(config) and "engine" not in config
    if not (values or old_config):
        return None
    values = values or {"0": {}}
    if len(values) > MAX_ENGINES:
        raise InputError(f"the metrics page has more than {MAX_ENGINES} engines")

    names = {name for of_engine in values.values() for name in of_engine}
    old_names = "gpu_prefix_cache_queries_total" in names and "prefix_cache_queries_total" not in names
    cache = _cache_config(config, len(values), old_names)
    engines = {printable(rank, 100): _engine(each, cache, old_names) for rank, each in values.items()}
    first = next(iter(values.values()))
    lengths = (
        _draft_length(*each)
        for each in zip(values.values(), (e.counters for e in engines.values()), strict=False)
    )
    counts_hits = old_names or "prefix_cache_hits_total" in names
    is_v0 = not names.isdisjoint(("gpu_prefix_cache_hit_rate", "spec_decode_efficiency")) or (
        old_config and not counts_hits and "spec_decode_num_drafts_total" not in names
    )
    return Scrape(
        engines=engines,
        cache=cache,
        model=printable(model, 200) if model else None,
        started=started,
        speculates=_speculates(names, Counters.total(each.counters for each in engines.values()), is_v0),
        k=max(filter(None, lengths), default=None),
        counts_hits=counts_hits,
        connector=_connector(values.values(), config),
        v0=_lifetime(first) if is_v0 else None,
        releases_shown=releases_shown(names | config.keys()),
        prompt_lengths=_prompt_lengths(values.values()),
    )


def _speculates(names: Collection[str], totals: Counters, is_v0: bool) -> bool | None:
    if totals.drafts or totals.accepted_by_position or "spec_decode_efficiency" in names:
        return True
    # V0 does not always publish its drafter's figures. The Rust frontend has these series at 0 on any server.
    if is_v0 or ("spec_decode_num_drafts_total" in names and not totals.undrafted_steps):
        return None
    return False


def _connector(
    engines: Collection[Mapping[str, float]], config: Mapping[str, str]
) -> Literal["transfers", "offloads", "unknown"] | None:
    asked = "external_prefix_cache_queries_total"
    was_asked = any(each.get(asked) or each.get(_EXTERNAL_TOKENS) for each in engines)
    # A connector is asked about every request. Some builds of the Rust frontend have its series without one.
    served_without = not was_asked and any(
        asked in each and each.get("generation_tokens_total") for each in engines
    )
    own = [
        name
        for each in engines
        for name, value in each.items()
        if name.startswith(_CONNECTORS) and (value or not served_without)
    ]
    if not all(name.startswith(_OFFLOADERS) for name in own):
        return "transfers"
    return "offloads" if own or _label(config, "kv_offloading_size") else "unknown" if was_asked else None


def _prompt_lengths(engines: Collection[Mapping[str, float]]) -> tuple[tuple[float, int], ...]:
    counts = Counter[float]()
    for values in engines:
        for name, count in values.items():
            if bound := re.fullmatch(r"request_prompt_tokens_bucket/(\d{1,12}(?:\.\d+)?|\+Inf)", name):
                counts[float(bound[1])] += int(count)
    return tuple(sorted(counts.items()))


# Series repeat from scrape to scrape, so the slow parsing of their labels is done once.
@lru_cache(maxsize=4096)
def _parse_series(series: str) -> tuple[str, str, str, Mapping[str, str]]:
    """Its name, pod, engine and labels."""
    if len(series) > MAX_SERIES_CHARS:
        raise InputError(f"a series of the metrics page has over {MAX_SERIES_CHARS:,} characters of labels")
    try:
        sample = next(iter(text_string_to_metric_families(f"{series} 0\n"))).samples[0]
    except (ValueError, IndexError) as error:
        raise InputError(f"the metrics page has a malformed series: {printable(series, 80)}") from error
    name = sample.name if sample.name == START_TIME else sample.name[len("vllm:") :]
    variant = "".join(f"/{sample.labels[label]}" for label in _VARIANT_LABELS if label in sample.labels)
    pod = sample.labels.get("pod") or sample.labels.get("instance", "")
    return name + variant, pod, sample.labels.get("engine", "0"), sample.labels


def _number(name: str, text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    # The old engine's averages are NaN before any traffic, and -1 when the feature is off.
    if name in ("gpu_prefix_cache_hit_rate", "spec_decode_efficiency") or 0 <= value < 2.0**63:
        return value
    raise InputError(f"the metrics page gives {text} for {printable(name, 80)}")


def _engine(values: Mapping[str, float], cache: CacheConfig, old_names: bool) -> Engine:
    def together(*names: str) -> list[int]:
        """Half of a ratio would read as a rate of 0, so a pair counts only when it is whole."""
        whole = all(name in values for name in names)
        return [int(values[name]) if whole else 0 for name in names]

    drafts, accepted = together("spec_decode_num_drafts_total", "spec_decode_num_accepted_tokens_total")
    drafts = min(drafts, int(values.get("spec_decode_num_verified_tokens_per_pos_total/0", drafts)))
    drafted = values.get(
        "spec_decode_num_verified_tokens_total", values.get("spec_decode_num_draft_tokens_total")
    )
    prefix = "gpu_" if old_names else ""
    unit = cache.block_size or 1 if cache.counts_blocks else 1
    queries, hits = (
        count * unit
        for count in together(f"{prefix}prefix_cache_queries_total", f"{prefix}prefix_cache_hits_total")
    )
    source = "prompt_tokens_by_source_total/"
    computed, cached = together(source + "local_compute", source + "local_cache_hit")
    by_source = source + "local_cache_hit" in values and source + "local_compute" in values
    external = int(values.get(_EXTERNAL_TOKENS, values.get("external_prefix_cache_hits_total", 0)))
    requests = int(values.get("request_success_total", 0))
    gap = next((name for name in _TOKEN_GAPS if f"{name}_sum" in values and f"{name}_count" in values), None)
    positions: list[int] = []
    while (
        count := values.get(f"spec_decode_num_accepted_tokens_per_pos_total/{len(positions)}")
    ) is not None:
        positions.append(int(count))
        if len(positions) > MAX_POSITIONS:
            raise InputError(f"the metrics page has more than {MAX_POSITIONS} draft positions")
    counters = Counters(
        drafts=drafts,
        drafted=int(drafted or 0) if drafts else 0,
        accepted=accepted,
        queries=queries,
        hits=hits,
        prompt_tokens=computed + cached + external if by_source else queries,
        cached_tokens=cached if by_source else hits,
        generated=int(values.get("generation_tokens_total", 0)),
        first_tokens=int(values.get("time_to_first_token_seconds_count", requests)),
        requests=requests,
        preemptions=int(values.get("num_preemptions_total", 0)),
        token_gap_seconds=values[f"{gap}_sum"] if gap else 0.0,
        token_gaps=int(values[f"{gap}_count"]) if gap else 0,
        external_tokens=external,
        accepted_by_position=tuple(positions),
    )
    return Engine(
        counters=counters.without_caching() if cache.prefix_caching is False else counters,
        running=int(values.get("num_requests_running", 0)),
        waiting=int(values.get("num_requests_waiting", 0)),
        kv_usage=values.get("kv_cache_usage_perc", values.get("gpu_cache_usage_perc", 0.0)),
        awake=values.get("engine_sleep_state/awake", 1.0) > 0,
    )


def _label(config: Mapping[str, str], name: str) -> int | None:
    found = re.fullmatch(r"([1-9][0-9]{0,14})(\.[0-9]+)?", config.get(name, ""))
    return int(found[1]) if found else None


def _cache_config(config: Mapping[str, str], engines: int, old_names: bool) -> CacheConfig:
    blocks = _label(config, "num_gpu_blocks")
    return CacheConfig(
        block_size=_label(config, "block_size"),
        attention_block_size=_label(config, "effective_attention_block_size"),
        prefix_caching={"True": True, "False": False}.get(config.get("enable_prefix_caching", "")),
        has_mamba=config["mamba_block_size"] != "None" if "mamba_block_size" in config else None,
        prefix_match_unit=_label(config, "prefix_match_unit"),
        dtype=printable(config.get("cache_dtype", ""), 20) or None,
        capacity_tokens=_label(config, "kv_cache_size_tokens"),
        capacity_blocks=blocks and blocks // engines,
        # The unit became tokens in the release that gave this series its engine label.
        counts_blocks=old_names and bool(config) and "engine" not in config,
    )


def _draft_length(values: Mapping[str, float], counters: Counters) -> int | None:
    if "spec_decode_efficiency" in values:
        # efficiency = emitted / drafted x k / (k + 1), which gives k when the counters are in step.
        drafted = values.get("spec_decode_num_draft_tokens_total", 0.0)
        ideal = values["spec_decode_efficiency"] * drafted
        excess = values.get("spec_decode_num_emitted_tokens_total", 0.0) - ideal
        k = ideal / excess if ideal > 0 and excess > 0 else 0.0
        return round(k) if 0.5 < k <= MAX_POSITIONS and abs(k - round(k)) < 0.15 else None
    mean_draft = round(counters.drafted / counters.drafts) if counters.drafts else 0
    return min(max(len(counters.accepted_by_position), mean_draft), MAX_POSITIONS) or None


def _lifetime(values: Mapping[str, float]) -> Lifetime:
    k = _draft_length(values, Counters())
    hit_rate = values.get("gpu_prefix_cache_hit_rate", -1.0)
    had_traffic = values.get("generation_tokens_total", 1.0) > 0
    return Lifetime(
        accept_length=values["spec_decode_efficiency"] * (k + 1) if k else None,
        hit_rate=hit_rate if 0 <= hit_rate <= 1 and had_traffic else None,
    )
