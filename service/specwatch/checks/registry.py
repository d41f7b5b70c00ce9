"""The checks in the order that they are judged, and which findings explain which."""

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
from specwatch.checks.result import CheckId, Need, Result


class Check(NamedTuple):
    judge: Callable[[Evidence], Result | Need]
    # One fault is one finding: the check is skipped when one of these has regressed.
    explained_by: tuple[CheckId, ...] = ()


# The crash comes first, since its probe decides whether any other is safe; then the two cheap, grave ones.
CHECKS: dict[CheckId, Check] = {
    "crash": Check(crash.judge),
    "accept-collapse": Check(accept_collapse.judge),
    "block-blowup": Check(block_blowup.judge),
    "cache-miss": Check(cache_miss.judge, ("block-blowup",)),
    "accept-conditional": Check(accept_conditional.judge, ("accept-collapse",)),
    "output-corruption": Check(output_corruption.judge),
    "accept-regression": Check(
        accept_regression.judge, ("accept-collapse", "accept-conditional", "output-corruption")
    ),
    "slowdown": Check(
        slowdown.judge, ("accept-collapse", "accept-conditional", "accept-regression", "output-corruption")
    ),
    "hit-rate-drop": Check(hit_rate_drop.judge, ("block-blowup", "cache-miss")),
}
