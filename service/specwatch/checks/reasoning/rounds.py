"""What one round of fixed prompts has lost against the baseline's rounds."""

from collections.abc import Sequence
from math import exp, log
from statistics import fmean, median
from typing import NamedTuple

from specwatch.checks.statistics import variance
from specwatch_probes.prompts.fixed import FixedRound, FixedRun


class Loss(NamedTuple):
    before: float
    # As in `Point`.
    loss: float
    chance: float
    shared: float

    @property
    def after(self) -> float:
        return self.before * exp(-self.loss)


def has_drafts(this_round: FixedRound) -> bool:
    return any(run.drafting for run in this_round.values())


def ran_alone(this_round: FixedRound) -> bool:
    return not any(run.others_decoding for run in this_round.values())


def repeats(rounds: Sequence[FixedRound]) -> bool:
    """Whether the greedy prompts gave the very same text and steps every time, as on an idle server."""
    if len(rounds) < 2:
        return False
    outcomes = [{_outcome(each[name]) for each in rounds if name in each} for name in rounds[0]]
    return sum(len(seen) == 1 for seen in outcomes) * 4 >= len(outcomes) * 3


def same_prompt(rounds: Sequence[FixedRound], name: str, like: FixedRun) -> list[FixedRun]:
    runs = (each[name] for each in rounds if name in each)
    return [run for run in runs if (run.fingerprint, run.max_tokens) == (like.fingerprint, like.max_tokens)]


def accept_losses(
    baseline: Sequence[FixedRound], earlier: Sequence[FixedRound], this_round: FixedRound
) -> tuple[Loss, dict[str, Loss]] | None:
    """Of all prompts together, and of each. `earlier` are this process's other rounds."""
    alone = list(filter(ran_alone, baseline))
    twins = alone if ran_alone(this_round) and repeats(alone) else []
    losses, spreads = {}, []
    for name, run in this_round.items():
        then = [each for each in same_prompt(baseline, name, run) if each.drafting]
        # Drafts that the load cut short would read as a worse drafter.
        then = [each for each in then if run.drafting and _is_whole(each) == _is_whole(run)]
        if then:
            same_text = [each for each in same_prompt(twins, name, run) if each in then]
            same_text = [each for each in same_text if each.text_checksum == run.text_checksum]
            seen = {_outcome(each) for each in (*same_text, *same_prompt(earlier, name, run))}
            loss, spread = _accept_loss(same_text or then, run, bool(same_text), _outcome(run) in seen)
            losses[name] = loss
            spreads.append(spread)
    if not losses:
        return None
    # The floor keeps a prompt that is always accepted from outweighing all the others.
    weights = [1 / max(spread, median(spreads)) for spread in spreads]
    squares = [(weight / sum(weights)) ** 2 for weight in weights]
    befores, means, chances, shared = zip(*losses.values(), strict=True)
    together = Loss(
        exp(fmean(list(map(log, befores)), weights)),
        fmean(means, weights),
        fmean(chances, squares) * sum(squares),
        fmean(shared, squares) * sum(squares),
    )
    return together, losses


def _accept_loss(
    then: Sequence[FixedRun], run: FixedRun, is_paired: bool, is_repeat: bool
) -> tuple[Loss, float]:
    """Also the variance of one run of this prompt."""
    assert run.drafting and then[0].drafting
    # With another k, only the positions that both had can be compared.
    k = min(len(run.drafting.histogram), len(then[0].drafting.histogram)) - 1
    # A run that only repeats another adds no knowledge.
    lengths, chances = zip(
        *(_length(each, k) for each in {_outcome(r): r for r in then}.values()), strict=True
    )
    chance, mean = fmean(chances), fmean(lengths)
    spread = max(chance, variance(lengths))
    # Where a server repeats itself on the very same text, the text's luck is the same on both sides.
    shared = 0.0 if is_paired else spread / len(lengths) + chance * is_repeat
    return Loss(exp(mean), mean - _length(run, k)[0], 0.0 if is_repeat else chance, shared), spread


def _length(run: FixedRun, k: int) -> tuple[float, float]:
    """The logarithm of its accept length, and the variance of that by the chance in each step."""
    assert run.drafting
    sizes = [(min(accepted, k) + 1, count) for accepted, count in enumerate(run.drafting.histogram)]
    tokens, steps = sum(size * count for size, count in sizes), run.drafting.steps
    # The extra 1 stands for a rejection that these few steps happened not to have.
    squares = sum(size * size * count for size, count in sizes) - tokens**2 / steps + 1
    return log(tokens / steps), squares / tokens**2


def _outcome(run: FixedRun) -> object:
    return run.text_checksum, run.drafting


def _is_whole(run: FixedRun) -> bool:
    return bool(run.drafting and run.drafting.whole)
