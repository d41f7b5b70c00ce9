"""How much of a prompt the cache gives back, in the ways that users come back to one, and for how long."""

from dataclasses import dataclass
from typing import Literal

from specwatch_probes.attribution import Hit
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.alignment import Grid
from specwatch_probes.prompts.noise import SENDS_TO_HIT, NoisePrompt, ordinary_tokens

Way = Literal["second-send", "new-ending", "follow-up"]

_CHANGED_TOKENS = 8
_CANARY_TOKENS = 1024


@dataclass(frozen=True, slots=True)
class Reuse:
    prompt_tokens: int
    hits: dict[Way, Hit]


def reuse_length(grid: Grid) -> int:
    """Off the grid, as users' prompts are, with room for the ending to change past the last boundary."""
    assert grid.alignment
    return grid.hit_length(at_least=128) + grid.alignment // 3 + _CHANGED_TOKENS


async def measure_reuse(prober: Prober, length: int) -> Reuse | None:
    """Each way has a prompt of its own, so that none warms the cache for another. None if they do not fit."""
    if length + 4 * _CHANGED_TOKENS > prober.longest_prompt(1):
        return None
    vocabulary = await ordinary_tokens(prober)
    same, reworded, continued = (NoisePrompt(vocabulary, prober.fresh_salt()) for _ in range(3))
    hits: dict[Way, Hit] = {}

    await same.send(prober, length)
    hits["second-send"] = (await same.send(prober, length)).hit

    await reworded.send(prober, length)
    del reworded.tokens[-_CHANGED_TOKENS:]
    hits["new-ending"] = (await reworded.send(prober, length)).hit

    continued.tokens += (await continued.send(prober, length, max_tokens=4)).reply.token_ids[:4]
    hits["follow-up"] = (await continued.send(prober, length + 3 * _CHANGED_TOKENS)).hit
    return Reuse(length, hits)


async def plant_canary(prober: Prober, grid: Grid) -> NoisePrompt | None:
    """A prompt that has just provably hit, to be replayed later."""
    canary = NoisePrompt(await ordinary_tokens(prober), prober.fresh_salt())
    length = grid.hit_length(at_least=min(_CANARY_TOKENS, prober.longest_prompt(1) // 4))
    return canary if await canary.resend_until_hit(prober, await canary.send(prober, length)) else None


async def canary_survived(prober: Prober, canary: NoisePrompt) -> bool:
    recalled = await canary.send(prober, len(canary.tokens))
    if recalled.hit.least or not recalled.hit.most:
        return recalled.hit.least > 0
    # Users' traffic hides the hit. If the prompt had gone, it is cached again now, and comes back sooner.
    repeats = [await canary.send(prober, len(canary.tokens)) for _ in range(SENDS_TO_HIT - 1)]
    return recalled.reply.seconds < 1.4 * max(repeat.reply.seconds for repeat in repeats) + 0.02
