"""The peer in finding the hit grid: a plain ladder of fresh prompts, each sent up to three times.

It is told each request's cached tokens whatever the server's flags, and has no budget.
"""

from math import gcd
from random import Random

from specwatch.simulator import Request
from specwatch.simulator.cache_labels import cache_labels
from specwatch.simulator.tokenizer import VOCABULARY_SIZE


async def plain_ladder(simulator, seed):
    """The grid, or None if nothing hit up to the model's limit."""
    profile, rng = simulator.profile, Random(f"ladder {seed}")
    block = int(cache_labels(profile, 0)["block_size"])

    async def hit(length):
        request = Request(rng.choices(range(VOCABULARY_SIZE), k=length), 1, cache_salt=str(rng.random()))
        for _ in range(3):
            if cached := (await simulator.generate(request)).cached_tokens:
                return cached
        return 0

    rung = block
    while rung + 3 < profile.max_model_len:
        if first := await hit(rung + 3):
            return gcd(first, await hit(first + 2), await hit(first - 1))
        rung += block if profile.hybrid else rung
    return None
