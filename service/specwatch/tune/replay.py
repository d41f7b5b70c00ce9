"""How many tokens a step would have made with a smaller k, from replies drafted with a large one."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from math import ceil
from statistics import fmean

from specwatch.model.profile import Drafts


class Replay:
    def __init__(self, drafts: Sequence[Drafts], k: int) -> None:
        pooled: dict[str, Counter[int]] = defaultdict(Counter)
        for each in drafts:
            for prompt, stretches in each.stretches.items():
                pooled[prompt].update(stretches)
        self._tokens = sum(length * count for each in pooled.values() for length, count in each.items())
        self._steps = [sum(_steps(each, k, smaller) for each in pooled.values()) for smaller in range(k + 1)]
        # Where n-gram finds nothing to propose, k makes no difference.
        self._undrafted = fmean(each.undrafted_share for each in drafts) * self._steps[k]

    def tokens_per_step(self, k: int) -> float:
        return self._tokens / self._steps[k]

    def drafting_share(self, k: int) -> float:
        return max(1 - self._undrafted / self._steps[k], 0.0)


def _steps(stretches: Mapping[int, int], drafted: int, k: int) -> float:
    """Of two counts, the lower: each is exact for one kind of rejection, and too high for the other."""
    # If the text is hard at a place, any draft ends there, and the stretch before it is cut into pieces.
    by_place = sum(count * ceil(length / (k + 1)) for length, count in stretches.items())
    # If the drafter fades towards the end of a draft, each step is a shorter copy of one that was seen.
    tokens = steps = kept = 0
    for length, count in stretches.items():
        whole, rest = divmod(length, drafted + 1)
        tokens += count * length
        steps += count * (whole + (rest > 0))
        kept += count * (whole * (k + 1) + min(rest, k + 1))
    return min(by_place, tokens * steps / kept)
