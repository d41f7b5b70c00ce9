"""What limits a low hit rate, how much there is to win, and what to change. Nothing here is a fault."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import inf, sqrt

from specwatch.checks.evidence import Evidence
from specwatch.checks.hit_rate_drop import ENOUGH_REQUESTS, MORE_ROOM, is_full
from specwatch.checks.reasoning.reuse_rules import logged_alignment, rules_of, usual_prompt
from specwatch.layout import prices
from specwatch.layout.finer import describe_cures
from specwatch.layout.reuse import Rules
from specwatch.model.report import PROOFS, Advice
from specwatch.model.result import Result
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prompts.reuse import Reuse

GOOD_HIT_RATE = 0.5
# Less than this is a chat template's first tokens.
NO_REUSE = 0.02
# A cache that holds fewer prompts, or each for less time, loses a conversation between its turns.
FEW_PROMPTS, SHORT_SECONDS = 16, 120


@dataclass(frozen=True, slots=True)
class CacheUse:
    traffic: Counters
    # None when the traffic is all that vLLM has counted.
    seconds: float | None
    # As in `Scrape`.
    prompt_lengths: tuple[tuple[float, int], ...]
    capacity_tokens: int | None
    # None when prefix caching is off.
    rules: Rules | None
    reuse: Reuse | None = None
    # False when only a label gives the alignment, which may then be far coarser.
    is_measured: bool = False

    @property
    def requests(self) -> int:
        return max(self.traffic.requests, self.traffic.first_tokens)


def advice_for(evidence: Evidence, results: Collection[Result]) -> list[Advice]:
    """A finding about the cache has its own explanation."""
    scrape, rules = evidence.scrape, rules_of(evidence) if evidence.prefix_caching is not False else None
    if not scrape or any(each.is_finding and each.id in PROOFS["cache"] for each in results):
        return []
    if rules is None and evidence.prefix_caching is not False:
        return []
    seconds, traffic = evidence.traffic
    # The histogram also counts probes.
    is_users = scrape.counters().requests <= 1.25 * evidence.users.pooled.requests
    capacity = evidence.capacity_tokens and evidence.capacity_tokens * len(scrape.engines)
    reuse = (evidence.reuses or [None])[-1]
    known = (evidence.grid and evidence.grid.alignment) or logged_alignment(evidence) or evidence.hit_gcd
    is_measured = bool(rules and known and known <= rules.alignment)
    lengths = scrape.prompt_lengths if is_users else ()
    return advise(CacheUse(traffic, seconds, lengths, capacity, rules, reuse, is_measured))


def advise(use: CacheUse) -> list[Advice]:
    rules, hit_rate = use.rules, use.traffic.hit_rate if use.requests >= ENOUGH_REQUESTS else None
    if rules is None:
        off = "Prefix caching is off, so every prompt is computed in full."
        remedy = "If prompts share a beginning, as chats and agents' do, pass --enable-prefix-caching."
        return [Advice("caching-off", off, remedy)] if use.requests >= ENOUGH_REQUESTS else []
    if hit_rate is not None and hit_rate + (use.traffic.external_hit_rate or 0) >= GOOD_HIT_RATE:
        return []
    length = usual_prompt(use.traffic.prompt_tokens, use.requests) if hit_rate is not None else None
    found = [*_late_reuse(use, rules, length)]
    if hit_rate is not None and length:
        found = [*_too_short(use, rules, length)] or found or [_by_turnover(use, rules, length, hit_rate)]
    whose = (
        "Users' hit rate"
        if use.seconds
        else "The hit rate of all requests so far, earlier probes among them,"
    )
    stated = "" if hit_rate is None else f"{whose} is {hit_rate:.0%}. "
    shortest = (
        f" The shortest prefix that can hit is {'' if use.is_measured else 'at least '}{tokens:,} tokens."
        if (tokens := prices.shortest_prefix(rules))
        else ""
    )
    return [Advice(each.id, stated + each.summary + shortest, each.remedy) for each in found]


def _late_reuse(use: CacheUse, rules: Rules, length: int | None) -> Iterator[Advice]:
    if use.reuse and not use.reuse.hits["second-send"].most:
        length = length or prices.usual_length(rules)
        summary = f"A prompt of {use.reuse.prompt_tokens:,} tokens was computed in full on its second send."
        otherwise = "Try a newer vLLM, or --prefix-cache-retention-interval None where it has that flag."
        yield Advice(
            "late-reuse",
            " ".join(
                [summary, *prices.describe_gaps(rules), prices.describe_price(prices.price(rules, length))]
            ),
            " ".join(describe_cures(rules, length)) or otherwise,
        )


def _too_short(use: CacheUse, rules: Rules, length: int) -> Iterator[Advice]:
    lengths = _lengths(use, length)
    total = sum(size * count for size, count in lengths)
    # Rounding alone, since a state that is missing is another matter.
    lost = sum(count * _rounded_away(rules, size) for size, count in lengths)
    if (ceiling := 1 - lost / total) >= GOOD_HIT_RATE:
        return
    drop = ", less the last one" if rules.drops_last_block else ""
    yield Advice(
        "prompts-too-short",
        f"Prompts are about {length:,} tokens long, and a hit is whole steps of {rules.alignment:,}"
        f"{drop}. Even if all were alike, at most {ceiling:.0%} could hit.",
        " ".join(describe_cures(rules, length))
        or "No setting makes the steps smaller here. Such short prompts cost little to compute again.",
    )


def _rounded_away(rules: Rules, length: int) -> int:
    steps = max((length - 1) // rules.alignment - rules.drops_last_block, 0)
    return length - steps * rules.alignment


def _lengths(use: CacheUse, mean: int) -> list[tuple[int, int]]:
    """The histogram's buckets are wide, so each stands for its middle, moved to agree with the mean."""
    buckets = [
        (sqrt(max(low, 1) * high) if high < inf else 2 * low, count - below)
        for (low, below), (high, count) in pairwise(((0.0, 0), *use.prompt_lengths))
        if count > below
    ]
    if not (middle := sum(size * count for size, count in buckets)):
        return [(mean, 1)]
    scale = mean * sum(count for _, count in buckets) / middle
    return [(max(round(size * scale), 1), count) for size, count in buckets]


def _by_turnover(use: CacheUse, rules: Rules, length: int, hit_rate: float) -> Advice:
    traffic, capacity = use.traffic, use.capacity_tokens
    written = traffic.prompt_tokens - traffic.cached_tokens + traffic.generated
    most = 1 - prices.price(rules, length).lost.shared_prefix / length
    kept, is_small = "", False
    if capacity and (use.seconds or written > capacity):
        prompts, seconds = capacity * use.requests / written, use.seconds and capacity * use.seconds / written
        kept = f" The cache holds about {prompts:,.0f} requests" + (
            f", or {seconds:,.0f} s of traffic." if seconds else "."
        )
        # Prompts that come back do hit now and then, however fast the cache turns over.
        is_brief = seconds < SHORT_SECONDS if seconds else prompts < 4 * FEW_PROMPTS
        is_small = prompts < FEW_PROMPTS or is_full(traffic) or (is_brief and hit_rate >= NO_REUSE)
    if is_small:
        return Advice(
            "cache-too-small",
            f"{kept.strip()} A prompt that comes back later is computed again. If all prompts come back, "
            f"up to {most:.0%} could hit; if none does, more room wins nothing.",
            MORE_ROOM,
        )
    finer = describe_cures(rules, max(prices.shortest_prefix(rules) or 0, 1)) if rules.alignment > 128 else []
    cleared = (
        "The server is not the limit"
        if use.is_measured
        else f"The hit alignment was not measured. If it is {rules.alignment:,}, the server is not the limit"
    )
    return Advice(
        "no-shared-prefixes",
        f"{cleared}: prompts of about {length:,} tokens could hit up to {most:.0%}, "
        f"but they share little from their start.{kept}",
        "Put what is constant first, and times, ids and retrieved text last. Send a conversation's turns to "
        "one replica, with one cache_salt."
        + (f" If they share a shorter prefix: {finer[0]}" if finer else ""),
    )
