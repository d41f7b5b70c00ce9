"""The hit-alignment probe: finds the grid that prefix-cache hits land on.

Every hit is a multiple of the grid, so the gcd of all hits, ours and users', is one too. The probe climbs
through growing prefixes of one prompt until it provably hits, and then tries to lower that gcd with
prompts that only a finer grid could serve. That works on a busy server that reports no cached tokens.
"""

from contextlib import suppress
from dataclasses import dataclass
from math import gcd

from specwatch_probes.attribution import Sent
from specwatch_probes.errors import BudgetSpentError
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.noise import SENDS_TO_HIT, NoisePrompt, ordinary_tokens

# The last token is always computed, and with one left over vLLM pads the step with dummy drafts.
OVERHANG = 3
# A label this small is a starting block, which a hybrid's real block may far exceed.
LARGEST_STARTING_BLOCK = 128
LONGEST_PROMPT = 32_768
# Below this, a cached prompt's first token comes no sooner that one could tell.
SHORTEST_TIMED_PROMPT = 2048


@dataclass(frozen=True, slots=True)
class Grid:
    # None until a probe has provably hit.
    alignment: int | None = None
    # EAGLE-type drafters give up the last matching block on some versions.
    drops_last_block: bool = False
    # False when the budget ended the search for a finer grid.
    exact: bool = True
    # The rest describe the longest prompt, when nothing provably hit.
    longest_tried: int | None = None
    reached_limit: bool = False
    provably_missed: bool = False
    cold_seconds: float | None = None
    replay_seconds: float | None = None

    def hit_length(self, at_least: int = 0) -> int:
        """The shortest prompt that hits, with at least that many tokens cached."""
        assert self.alignment
        blocks = max(-(-at_least // self.alignment), 1) + self.drops_last_block
        return blocks * self.alignment + OVERHANG


async def measure_grid(prober: Prober, *, hint: int | None, scheduler_block: int | None) -> Grid:
    """`hint` and `scheduler_block` choose the lengths to try. Only hits make the result."""
    search = _Search(prober, await ordinary_tokens(prober), gcd(hint or 0, scheduler_block or 0))
    limit = prober.longest_prompt(1) - OVERHANG
    enough = max(2 * scheduler_block, SHORTEST_TIMED_PROMPT) if scheduler_block else LONGEST_PROMPT
    top = min(limit, max(enough, 2 * (hint or 0)))
    if not await search.climb(top) and (missed := await search.try_longest(top, scheduler_block)):
        return missed
    with suppress(BudgetSpentError):
        return await search.refine()
    found = search.multiple
    return Grid(found, drops_last_block=search.sent_before >= 2 * found, exact=search.ruled_out_finer())


class _Search:
    def __init__(self, prober: Prober, vocabulary: list[int], hint: int) -> None:
        self._prober = prober
        self._vocabulary = vocabulary
        self._hint = hint
        self._ladder = NoisePrompt(vocabulary, prober.fresh_salt())
        self._exact_hits = 0
        self._climbed: list[int] = []
        cache = prober.scrape.cache
        self.block = cache.block_size or 16
        # A mamba state exists only where a prompt ended, so doubling could step over the grid.
        self._block_by_block = cache.has_mamba is not False and self.block > LARGEST_STARTING_BLOCK
        # How many of the ladder's tokens had been sent before its latest step.
        self.sent_before = 0

    @property
    def multiple(self) -> int:
        """A multiple of the grid, or 0 when there has been no hit."""
        return gcd(self._prober.hit_gcd, self._exact_hits)

    async def climb(self, top: int) -> bool:
        """Each longer prefix tests the one before. Shrinking a prompt would miss for other reasons."""
        # The rest is for the longest prompt's sends, and for refining.
        reserve = min(
            (SENDS_TO_HIT + 1) * top + self._prober.tokens_left // 4, self._prober.tokens_left * 3 // 5
        )
        rung = 0
        while (rung := self._next_rung(rung, top)) <= top:
            hint = gcd(self.multiple, self._hint)
            if rung > 2 * hint and self._climbed and self._prober.tokens_left - rung < reserve:
                break
            # The first rung is the usual answer, and a chance miss there would read as a blow-up.
            likely = not self._climbed or rung in (hint, 2 * hint)
            for _ in range(SENDS_TO_HIT if likely else 1):
                if (await self._step_to(rung)).hit.least and self.sent_before:
                    return True
        return False

    async def try_longest(self, top: int, scheduler_block: int | None) -> Grid | None:
        """None if it hit. It extends the climb: with the drop, a hybrid hits only on states left by that."""
        prober = self._prober
        # Whole blocks only, and never more than the budget can send three times.
        top = min(top, prober.tokens_left // SENDS_TO_HIT - OVERHANG) // self.block * self.block
        if top < max(self._climbed, default=1):
            raise BudgetSpentError(
                f"no replay of up to {self.sent_before:,} tokens hit before the budget ended"
            )
        sends = []
        for _ in range(SENDS_TO_HIT):
            sends.append(await self._step_to(top))
            if sends[-1].hit.least and self.sent_before:
                return None
        cold_seconds, replay_seconds = sends[0].reply.seconds, min(sent.reply.seconds for sent in sends[1:])
        if prober.tokens_left >= top + OVERHANG:
            # If hits go uncounted, even the first of those sends was partly cached.
            cold = await self._send(NoisePrompt(self._vocabulary, prober.fresh_salt()), top)
            cold_seconds = cold.reply.seconds
        at_limit = top + self.block + 64 > (prober.model.max_length or 0)
        return Grid(
            longest_tried=top + OVERHANG,
            reached_limit=at_limit or top >= (scheduler_block or top + 1),
            provably_missed=not any(sent.hit.most for sent in sends[1:]),
            cold_seconds=cold_seconds,
            replay_seconds=replay_seconds,
        )

    async def _step_to(self, rung: int) -> Sent:
        self.sent_before = max(self._climbed, default=0)
        sent = await self._send(self._ladder, rung)
        self._climbed.append(rung)
        return sent

    def _next_rung(self, rung: int, top: int) -> int:
        # The grid is a multiple of the smallest block, or else divides it.
        hint = gcd(self.multiple, self._hint)
        step = gcd(hint, self.block)
        if not rung:
            return step
        if hint:
            above = range(rung - rung % step + step, min(hint, top) + 1, step)
            return next((length for length in above if hint % length == 0), 2 * rung)
        return rung + step if self._block_by_block else 2 * rung

    async def refine(self) -> Grid:
        while True:
            grid = self.multiple
            if self.sent_before != grid:
                last = await self._replay_fresh(grid)
                if self.multiple < grid:
                    continue
                # With the drop, any finer grid would have hit one step short.
                if not last.hit.most:
                    return Grid(grid, drops_last_block=True)
            if not self.ruled_out_finer():
                await self._replay_fresh(self._largest_finer_grid() or grid - OVERHANG - 1)
                if self.multiple < grid:
                    continue
            return Grid(grid, drops_last_block=False)

    def ruled_out_finer(self) -> bool:
        """Whether the climb passed a length that any finer grid would have hit."""
        grid, finer = self.multiple, self._largest_finer_grid()
        return grid <= OVERHANG + 1 or bool(finer and any(finer <= rung < grid for rung in self._climbed))

    def _largest_finer_grid(self) -> int | None:
        grid = self.multiple
        if grid % self.block:
            return None
        blocks = grid // self.block
        return next((grid // parts for parts in range(2, blocks + 1) if blocks % parts == 0), None)

    async def _replay_fresh(self, length: int) -> Sent:
        prompt = NoisePrompt(self._vocabulary, self._prober.fresh_salt())
        sent = await self._send(prompt, length)
        for _ in range(SENDS_TO_HIT - 1):
            sent = await self._send(prompt, length)
            if sent.hit.least:
                break
        return sent

    async def _send(self, prompt: NoisePrompt, length: int) -> Sent:
        sent = await prompt.send(self._prober, length + OVERHANG)
        if sent.hit.least == sent.hit.most:
            self._exact_hits = gcd(self._exact_hits, sent.hit.least)
        return sent
