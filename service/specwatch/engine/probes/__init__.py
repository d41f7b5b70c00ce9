"""The table of probes. When several are needed, the earliest goes first."""

from math import inf

from specwatch.engine.probes import cache, fixed, text
from specwatch.engine.probes.probe import Probe
from specwatch.model.result import ProbeKind

PROBES: dict[ProbeKind, Probe] = {
    # It decides whether any other is safe.
    "partial-hit": Probe(cache.partial_hit, "a partial hit that spans two chunks", inf),
    "cold": Probe(text.cold, "predictable text", 300, 0.14, vital=True),
    "grid": Probe(cache.grid, "where cache hits land", 1800, 0.04, cache.cannot_pin),
    "reuse": Probe(cache.reuse, "reuse of a cached prompt", 7200, 0.03, cache.has_no_hits),
    "sampled": Probe(text.sampled, "predictable text, sampled", 1800, 0.03, text.has_no_text),
    "batched": Probe(text.batched, "predictable text, in a batch", 3600, 0.03, text.has_no_text),
    "warm": Probe(text.warm, "predictable text, after a cache hit", 3600, 0.04, text.has_no_text_or_hits),
    "structured": Probe(
        text.structured, "predictable text, under a schema", 3600, 0.04, text.cannot_take_grammar
    ),
    "long-context": Probe(
        text.long_context, "predictable text, at long context", 21_600, 0.04, text.may_overrun
    ),
    "fixed": Probe(fixed.one_round, "fixed prompts", 900, 0.54, in_rounds=True),
    "canary": Probe(cache.canary, "how long a prompt stays cached", 1200),
    "long-lived": Probe(
        text.long_lived, "predictable text, cached for long", 1800, 0.02, is_wanted=text.is_cached
    ),
    "keep-cached": Probe(
        text.keep_cached, "a prompt that must stay cached", 30, 0.05, is_wanted=text.is_ageing
    ),
}
PROBE_KINDS = tuple(PROBES)
