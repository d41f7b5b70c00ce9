"""Predicts the decode speed for every k at every load.

A token's time is a step's time over the tokens that a step makes, plus its share of other requests' prefill.
A step that verifies m tokens costs the target what a plain step of m streams does, which is how a flat start
or the sizes of CUDA graphs show without a launch for each k. What remains is the drafter's time.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb, exp, log
from statistics import fmean

from specwatch.checks.estimates import along
from specwatch.model.profile import Drafts, Load, Profile
from specwatch.tune.replay import Replay

# The share of the drafter's time that a draft of one token would still take, by whether it drafts at once.
FIXED_SHARE = {False: 0.05, True: 0.9, None: 0.4}
LONGEST_RIDING_PROMPT = 64
# Prompts differ, and only their mean length is known.
PROMPT_SIZES = (0.7, 1.0, 1.3)
LEAST_STAIR = 0.15


@dataclass(frozen=True, slots=True)
class Trial:
    """One load, measured with one k."""

    k: int
    load: Load
    drafts: Drafts


@dataclass(frozen=True, slots=True)
class Point:
    k: int
    tokens_per_second: float
    speedup: float
    measured: bool


# For each load, a point for each k from 0.
Curves = dict[int, list[Point]]


def predict(plain: Profile, trials: Sequence[Trial], *, drafts_at_once: bool | None) -> Curves:
    widest = max(trial.k for trial in trials)
    replay = Replay([trial.drafts for trial in trials if trial.k == widest], widest)
    steps = _with_stairs(
        _rising(plain.step_seconds or {each.concurrency: 1 / each.decode.value for each in plain.loads})
    )
    curves: Curves = {}
    lowest: _Model | None = None
    for load in plain.loads:
        if own := [trial for trial in trials if trial.load.concurrency == load.concurrency]:
            model = _Model(plain, load, own, replay, steps, drafts_at_once)
            if lowest and (steps_beyond := model.steps_beyond(lowest)):
                steps |= steps_beyond
                model = _Model(plain, load, own, replay, steps, drafts_at_once)
            lowest = lowest or model
            curves[load.concurrency] = model.curve(lowest)
    return curves


class _Model:
    """Of one load. Its lists go by k."""

    def __init__(
        self,
        plain: Profile,
        load: Load,
        trials: Sequence[Trial],
        replay: Replay,
        steps: Mapping[int, float],
        at_once: bool | None,
    ) -> None:
        self._replay, self._steps, self._at_once = replay, steps, at_once
        self._streams, self._plain_speed = load.concurrency, load.decode.value
        self._widest = max(trial.k for trial in trials)
        ks = range(self._widest + 1)
        bare = [self._verifying(k) for k in ks]
        per_token = 1 / load.decode.value
        # Each other stream's prefill holds this one up for no longer than its own first token took.
        first_token = max(self._streams / load.throughput.value - per_token, 0.0)
        stall = min(max(per_token - bare[0], 0.0), (self._streams - 1) * first_token)
        # A short prompt rides free on a step with room to spare, and a larger k leaves less room.
        prompt = min(load.prompt_tokens, LONGEST_RIDING_PROMPT)
        rides = [self._riding(k, prompt, plain.output_tokens) for k in ks]
        self._stall = [max(stall + ride - rides[0], 0.0) for ride in rides]
        for trial in trials:
            self._stall[trial.k] = min(self._stall[trial.k], 0.5 / trial.load.decode.value)
        self._scale = (per_token - stall) / bare[0]
        self._target = [seconds * self._scale for seconds in bare]
        self._drafter = {trial.k: self._step_seconds(trial) - self._target[trial.k] for trial in trials}

    def curve(self, lowest: "_Model") -> list[Point]:
        drafter = self._drafter
        # A drafter takes no less time for more streams.
        known = {0: max(self._fixed_seconds(), lowest._fixed_seconds()), **drafter}
        points = [Point(0, self._plain_speed, 1.0, measured=True)]
        for k in range(1, self._widest + 1):
            speed = 1 / (self._predicted_step(known, k) / self._replay.tokens_per_step(k) + self._stall[k])
            points.append(Point(k, speed, speed / self._plain_speed, measured=k in drafter))
        return points

    def steps_beyond(self, lowest: "_Model") -> dict[int, float]:
        """The target's time beyond the largest plain step, if the drafter's share is as at `lowest`."""
        k, top = self._widest, max(self._steps)
        tokens = round(self._streams * (1 + k * self._replay.drafting_share(k)))
        if tokens <= top or k != lowest._widest:
            return {}
        step, drafter = self._target[k] + self._drafter[k], max(lowest._drafter[k], 0.0)
        if self._at_once:
            target = step / (1 + drafter / lowest._target[k])
        else:
            target = step - drafter * self._target[0] / lowest._target[0]
        return {tokens: max(target / self._scale, _step_of(self._steps, tokens))}

    def _fixed_seconds(self) -> float:
        """The drafter's time, as k goes to 0."""
        drafter, least = self._drafter, min(self._drafter)
        if len(drafter) > 1 and not self._at_once:
            return max(min(along(drafter, 0), drafter[least]), 0.0)
        return max(FIXED_SHARE[self._at_once] * drafter[least] * self._target[0] / self._target[least], 0.0)

    def _verifying(self, k: int, more_tokens: float = 0) -> float:
        """The mean over how many of the streams have a draft."""
        return sum(
            chance * _step_of(self._steps, self._streams + drafting * k + more_tokens)
            for drafting, chance in _binomial(self._streams, self._replay.drafting_share(k))
        )

    def _riding(self, k: int, prompt: float, output_tokens: int) -> float:
        """What other streams' prompts add to each token. A stream that brings one verifies no draft."""
        made, verified = self._replay.tokens_per_step(k), 1 + k * self._replay.drafting_share(k)
        step = sum(
            chance * fmean(self._verifying(k, new * (prompt * size - verified)) for size in PROMPT_SIZES)
            for new, chance in _binomial(self._streams - 1, min(made / output_tokens, 1.0))
        )
        return (step - self._verifying(k)) / made

    def _predicted_step(self, drafter: Mapping[int, float], k: int) -> float:
        below, above = max(each for each in drafter if each <= k), min(each for each in drafter if each >= k)
        if drafter[above] >= drafter[below] and not self._at_once:
            return self._target[k] + along(drafter, k)
        # One pass over all positions grows as the target's does. So does a step that takes less than the
        # target's, as a token costs less to verify than a stream does to run. Where that is flat, k decides.
        place = {each: self._target[each] * (1 + 0.01 * each) for each in (below, k, above)}
        return along({place[each]: self._target[each] + drafter[each] for each in (below, above)}, place[k])

    def _step_seconds(self, trial: Trial) -> float:
        """The time of a step, and in it whatever the replay has been shown to get wrong at this k."""
        seen, replayed = trial.drafts.tokens_per_step, self._replay.tokens_per_step(trial.k)
        gap = log(seen.value / replayed)
        # The replay rests on the replies of every load, so a gap within this one's noise is luck.
        noise = log(seen.interval[1] / seen.value) if seen.interval else 0.0
        luck = gap * min((noise / gap) ** 2, 1.0) if gap else 0.0
        return (1 / trial.load.decode.value - self._stall[trial.k]) * replayed * exp(luck)


def _binomial(tries: int, chance: float) -> list[tuple[int, float]]:
    """Each number of successes that matters, with its probability."""
    every = [comb(tries, n) * chance**n * (1 - chance) ** (tries - n) for n in range(tries + 1)]
    likely = {n: each for n, each in enumerate(every) if each > 1e-3}
    total = sum(likely.values())
    return [(n, each / total) for n, each in likely.items()]


def _step_of(steps: Mapping[int, float], tokens: float) -> float:
    top = max(steps)
    if tokens <= top:
        return along(steps, max(tokens, min(steps)))
    # The last two sizes are too close to give a slope.
    return along({top / 2: _step_of(steps, top / 2), top: steps[top]}, tokens)


def _rising(steps: Mapping[int, float]) -> dict[int, float]:
    """More streams never make a step faster, and noise only ever makes one slower."""
    sizes = sorted(steps, reverse=True)
    return dict(zip(sizes, accumulate((steps[size] for size in sizes), min), strict=True))


def _with_stairs(steps: Mapping[int, float]) -> dict[int, float]:
    """A rise and then a level stretch is a CUDA graph's size, to which all that lies between is padded."""
    sizes, stairs = sorted(steps), dict(steps)
    for low, middle, high in zip(sizes, sizes[1:], sizes[2:], strict=False):
        rise, then = steps[middle] / steps[low] - 1, steps[high] / steps[middle] - 1
        if rise > LEAST_STAIR and then < rise / 5:
            stairs.setdefault(low + 1, steps[middle])
    return stairs
