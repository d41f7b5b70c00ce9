"""How much of a prompt the cache gives back, in the ways that users come back to one, and for how long."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_args

from specwatch_probes.attribution import Hit
from specwatch_probes.errors import BudgetSpentError, BusyError
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.alignment import Grid
from specwatch_probes.prompts.noise import SENDS_TO_HIT, NoisePrompt, ordinary_tokens

Way = Literal["second-send", "new-ending", "follow-up"]

_CHANGED_TOKENS = 8
_CANARY_TOKENS = 1024
_MOST_RETRIES = 3
# A retry must leave the budget to the probes that follow.
_PROMPTS_TO_SPARE = 20


@dataclass(frozen=True, slots=True)
class Reuse:
    prompt_tokens: int
    hits: dict[Way, Hit]


def reuse_length(grid: Grid) -> int:
    """Off the grid, as users' prompts are, with room for the ending to change past the last boundary."""
    assert grid.alignment
    return grid.hit_length(at_least=128) + grid.alignment // 3 + _CHANGED_TOKENS


async def measure_reuse(prober: Prober, length: int) -> Reuse | None:
    """None if the prompts do not fit."""
    if length + 4 * _CHANGED_TOKENS > prober.longest_prompt(1):
        return None
    vocabulary = await ordinary_tokens(prober)
    hits = {way: await _come_back(prober, vocabulary, way, length) for way in get_args(Way)}
    # Users' traffic can hide a hit, and a baseline that never saw one cannot show it gone.
    with suppress(BudgetSpentError, BusyError):
        for way in list(hits) * _MOST_RETRIES:
            if hits[way].hidden and prober.tokens_left > _PROMPTS_TO_SPARE * length:
                hits[way] = await _come_back(prober, vocabulary, way, length)
    return Reuse(length, hits)


async def _come_back(prober: Prober, vocabulary: list[int], way: Way, length: int) -> Hit:
    """With a prompt of its own, so that no other try has warmed the cache for it."""
    prompt = NoisePrompt(vocabulary, prober.fresh_salt())
    if way == "follow-up":
        answer = (await prompt.send(prober, length, max_tokens=4)).reply.token_ids[:4]
        prompt.tokens += answer
        return (await prompt.send(prober, length + 3 * _CHANGED_TOKENS)).hit
    await prompt.send(prober, length)
    if way == "new-ending":
        del prompt.tokens[-_CHANGED_TOKENS:]
    return (await prompt.send(prober, length)).hit


async def plant_canary(prober: Prober, grid: Grid) -> NoisePrompt | None:
    """A prompt that has just provably hit, to be replayed later."""
    canary = NoisePrompt(await ordinary_tokens(prober), prober.fresh_salt())
    length = grid.hit_length(at_least=min(_CANARY_TOKENS, prober.longest_prompt(1) // 4))
    return canary if await canary.resend_until_hit(prober, await canary.send(prober, length)) else None


async def canary_survived(prober: Prober, canary: NoisePrompt) -> bool:
    recalled = await canary.send(prober, len(canary.tokens))
    if not recalled.hit.hidden:
        return recalled.hit.least > 0
    # Users' traffic hides the hit. If the prompt had gone, it is cached again now, and comes back sooner.
    repeats = [await canary.send(prober, len(canary.tokens)) for _ in range(SENDS_TO_HIT - 1)]
    return recalled.reply.seconds < 1.4 * max(repeat.reply.seconds for repeat in repeats) + 0.02
