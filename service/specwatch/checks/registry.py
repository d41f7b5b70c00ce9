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
from specwatch.model.result import CheckId, Need, ProbeKind, Result

_TEXTS: tuple[ProbeKind, ...] = ("cold", "sampled", "batched", "warm", "long-lived", "long-context")


class Check(NamedTuple):
    judge: Callable[[Evidence], Result | Need]
    # The probes whose transcripts back its findings.
    probes: tuple[ProbeKind, ...]
    # One fault is one finding: the check is skipped when one of these has regressed.
    explained_by: tuple[CheckId, ...] = ()


# The crash comes first, since its probe decides whether any other is safe; then the two cheap, grave ones.
CHECKS: dict[CheckId, Check] = {
    "crash": Check(crash.judge, ("partial-hit",)),
    "accept-collapse": Check(accept_collapse.judge, ("cold",)),
    "block-blowup": Check(block_blowup.judge, ("grid",)),
    "cache-miss": Check(cache_miss.judge, ("grid", "reuse"), ("block-blowup",)),
    "accept-conditional": Check(accept_conditional.judge, _TEXTS, ("accept-collapse",)),
    "output-corruption": Check(output_corruption.judge, _TEXTS),
    "accept-regression": Check(
        accept_regression.judge, ("fixed",), ("accept-collapse", "accept-conditional", "output-corruption")
    ),
    "slowdown": Check(
        slowdown.judge,
        ("fixed",),
        ("accept-collapse", "accept-conditional", "accept-regression", "output-corruption"),
    ),
    "hit-rate-drop": Check(hit_rate_drop.judge, ("canary",), ("block-blowup", "cache-miss")),
}
