"""How likely the target is to accept each position of a draft."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate
from operator import mul

from specwatch.simulator.faults import AcceptLoss, Fault, WeakDrafter
from specwatch.simulator.language import Style
from specwatch.simulator.profile import Profile


def token_chance(style: Style, sampled: bool, fingerprint: int, profile: Profile) -> float | None:
    """A sound drafter's chance with each token, or None where it proposes nothing."""
    if profile.method == "ngram":
        return 1.0 if style == "repeating" else None
    if style == "noise":
        return 0.05
    if style != "prose":
        return profile.pattern_acceptance * (0.99 if sampled else 1.0)
    ease, sharpness = fingerprint % 1000 / 1000, fingerprint // 1000 % 1000 / 1000
    return (0.55 + 0.25 * ease) * (0.6 + 0.3 * sharpness if sampled else 1.0)


@lru_cache(maxsize=4096)
def chance_for(accept_length: float, k: int) -> float:
    """The chance per token at which drafts of k tokens give this accept length, as near as k allows."""
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if _accept_length(middle, k) < accept_length else (low, middle)
    return low


def survival(chance: float, k: int, faults: Iterable[Fault], scale: float = 1.0) -> tuple[float, ...]:
    """For each position, the chance that a step accepts it and all before it.

    `scale` multiplies the accept length.
    """
    late_chance, late_from = 1.0, k
    for fault in faults:
        if isinstance(fault, AcceptLoss):
            scale *= 1 - fault.share
        elif isinstance(fault, WeakDrafter) and fault.from_position:
            late_chance, late_from = chance_for(fault.accept_length, k), fault.from_position
        elif isinstance(fault, WeakDrafter):
            chance = min(chance, chance_for(fault.accept_length, k))
    if scale != 1.0:
        chance = chance_for(round(_accept_length(chance, k) * scale, 3), k)
    return _curve(chance, k, min(chance, late_chance), late_from)


def _accept_length(chance: float, k: int) -> float:
    return (1 - chance ** (k + 1)) / (1 - chance) if chance < 1 else k + 1


@lru_cache(maxsize=4096)
def _curve(chance: float, k: int, late_chance: float, late_from: int) -> tuple[float, ...]:
    return tuple(accumulate((chance if position < late_from else late_chance for position in range(k)), mul))
