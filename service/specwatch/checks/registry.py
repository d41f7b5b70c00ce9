"""The table of checks, in the order that they are shown."""

from collections.abc import Callable
from typing import NamedTuple

from specwatch.checks import (
    accept_collapse,
    accept_conditional,
    accept_regression,
    block_blowup,
    cache_miss,
    crash,
    hit_rate_drop,
    output_corruption,
    slowdown,
)
from specwatch.checks.evidence import Evidence
from specwatch.model.result import CheckId, Need, Result


class Check(NamedTuple):
    judge: Callable[[Evidence], Result | Need]
    # What its severity counts.
    unit: str
    # The fault that a waiver with no `kind` covers.
    usual_fault: str | None = None
    # One fault is one finding: it is skipped while one of these has regressed. A colon names one fault.
    explained_by: tuple[str, ...] = ()


# These spoil the fixed prompts too. A fault of long or cached prompts does not.
_DEAD = ("accept-collapse", "output-corruption:cold")
_SPOILED = tuple(
    f"{check}:{fault}"
    for check in ("accept-conditional", "output-corruption")
    for fault in ("sampled", "batched")
)

CHECKS: dict[CheckId, Check] = {
    "accept-collapse": Check(
        accept_collapse.judge, "tokens lost per step", "every-position", ("output-corruption:cold",)
    ),
    "accept-conditional": Check(accept_conditional.judge, "conditions that fail", "long-context", _DEAD),
    "output-corruption": Check(output_corruption.judge, "conditions that fail"),
    "accept-regression": Check(
        accept_regression.judge, "the fraction of accept length lost", "all-prompts", _DEAD + _SPOILED
    ),
    "slowdown": Check(slowdown.judge, "the fraction of speed lost", "steps", _DEAD),
    "block-blowup": Check(block_blowup.judge, "tokens lost per request", "above-block"),
    "cache-miss": Check(cache_miss.judge, "ways of reuse lost", "never-hits", ("block-blowup",)),
    "hit-rate-drop": Check(
        hit_rate_drop.judge, "the hit rate lost, from 0 to 1", "eviction", ("block-blowup", "cache-miss")
    ),
    "crash": Check(crash.judge, "always 1"),
}
CHECK_IDS = tuple(CHECKS)
