"""The hit-alignment probe: finds the grid that prefix-cache hits land on.

Every hit is a multiple of the grid, so the gcd of all hits, ours and users', is one too. The probe climbs
through growing prefixes of one prompt until it provably hits, and then tries to lower that gcd with
prompts that only a finer grid could serve. That works on a busy server that reports no cached tokens.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from math import gcd

from specwatch_probes.attribution import Sent
from specwatch_probes.errors import BudgetSpentError
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.noise import (
    LONGEST_UNTIMED_PROMPT,
    SENDS_TO_HIT,
    NoisePrompt,
    came_sooner,
    ordinary_tokens,
)

# The last token is always computed, and with one left over vLLM pads the step with dummy drafts.
OVERHANG = 3
# A label this small is a starting block, which a hybrid's real block may far exceed.
LARGEST_STARTING_BLOCK = 128
LONGEST_PROMPT = 32_768
WATCH_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Grid:
    # None until a probe has provably hit.
    alignment: int | None = None
    # EAGLE-type drafters give up the last matching block on some versions.
    drops_last_block: bool = False
    # False when the budget ended the search for a finer grid.
    exact: bool = True
    # Users' hits could by chance have hidden a finer grid, and no earlier search found this one.
    blurred: bool = False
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
    enough = max(2 * scheduler_block, LONGEST_UNTIMED_PROMPT) if scheduler_block else LONGEST_PROMPT
    top = min(limit, max(enough, 2 * (hint or 0)))
    if not await search.climb(top) and (missed := await search.try_longest(top, scheduler_block)):
        return missed
    with suppress(BudgetSpentError):
        grid = await search.refine()
        # Users' hits may have rounded ours up to a multiple of the gcd. Such users soon lower it themselves.
        if search.was_blurred and grid.alignment != hint:
            await prober.watch_counters(WATCH_SECONDS)
        if search.multiple != grid.alignment:
            grid = await search.refine()
        return replace(grid, blurred=search.was_blurred and grid.alignment != hint)
    found = search.multiple
    exact = search.ruled_out_finer(may_drop=search.sent_before > found)
    return Grid(found, drops_last_block=search.sent_before >= 2 * found, exact=exact)


class _Search:
    def __init__(self, prober: Prober, vocabulary: list[int], hint: int) -> None:
        self._prober = prober
        self._vocabulary = vocabulary
        self._hint = hint
        self._prompts: list[NoisePrompt] = []
        self._ladder = self._fresh_prompt()
        # Each send of the ladder, with its length.
        self._climbed: list[tuple[int, Sent]] = []
        # The length of ladder that was proven to give a hit.
        self._shortest_hit = 0
        cache = prober.scrape.cache
        self._block = cache.block_size or 16
        # A mamba state exists only where a prompt ended, so doubling could step over the grid.
        self._block_by_block = cache.has_mamba is not False and self._block > LARGEST_STARTING_BLOCK

    @property
    def multiple(self) -> int:
        """A multiple of the grid, or 0 when there has been no hit."""
        return gcd(self._prober.hit_gcd, *(prompt.exact_hits for prompt in self._prompts))

    @property
    def was_blurred(self) -> bool:
        return any(prompt.had_inexact_hit for prompt in self._prompts)

    @property
    def sent_before(self) -> int:
        """How much of the ladder had been sent before its latest step."""
        return self._climbed[-2][0] if len(self._climbed) > 1 else 0

    async def climb(self, top: int) -> bool:
        """Each longer prefix tests the one before. Shrinking a prompt would miss for other reasons."""
        left = self._prober.tokens_left
        # For the longest prompt's sends, and for refining.
        reserve = min((SENDS_TO_HIT + 1) * top + left // 4, left * 3 // 5)
        busy = self._prober.scrape.running(self._prober.engine)
        if busy and self._block_by_block and gcd(self.multiple, self._hint) > top:
            await self._prober.watch_counters(WATCH_SECONDS)
        rung = 0
        while (rung := self._next_rung(rung, top)) <= top:
            hint = gcd(self.multiple, self._hint)
            if rung > 2 * hint and self._climbed and self._prober.tokens_left - rung < reserve:
                break
            # The first rung is the usual answer, and a chance miss there would read as a blow-up.
            likely = not self._climbed or rung in (hint, 2 * hint)
            # A sum of many hits is no grid itself, and its next divisor may be far off.
            possible = hint > top and rung > 4 * self._block and self._block_by_block
            for _ in range(SENDS_TO_HIT if likely else 1 + possible):
                if await self._step_hits(rung):
                    return True
        return False

    def _next_rung(self, rung: int, top: int) -> int:
        # The grid is a multiple of the smallest block, or else divides it.
        hint = gcd(self.multiple, self._hint)
        step = gcd(hint, self._block)
        if not rung:
            return step
        if not hint:
            return rung + step if self._block_by_block else 2 * rung
        divisors = [
            size for size in range(rung - rung % step + step, min(hint, top) + 1, step) if not hint % size
        ]
        # A rung also tests the grids just under it.
        near = (size for size in divisors if 3 * size < 4 * divisors[0] and size <= 4 * rung)
        return max(near, default=2 * rung)

    async def try_longest(self, top: int, scheduler_block: int | None) -> Grid | None:
        """None if it hit. It extends the climb: with the drop, a hybrid hits only on states left by that."""
        prober = self._prober
        top -= top % self._block if top > self._block else 0
        reached = self._climbed[-1][0] if self._climbed else 0
        if reached < top and SENDS_TO_HIT * (top + OVERHANG) > prober.tokens_left:
            raise BudgetSpentError(
                f"no replay of up to {reached:,} tokens hit, and longer ones exceed the budget"
            )
        while [rung for rung, _ in self._climbed].count(max(top, reached)) < SENDS_TO_HIT:
            if await self._step_hits(max(top, reached)):
                return None
        cold, *replays = (sent for _, sent in self._climbed[-SENDS_TO_HIT:])
        if prober.tokens_left >= top + OVERHANG:
            # If hits go uncounted, even the first of those sends was partly cached.
            cold = await self._fresh_prompt().send(prober, top + OVERHANG)
        at_limit = top + self._block + 64 > (prober.model.max_length or 0)
        return Grid(
            longest_tried=top + OVERHANG,
            reached_limit=at_limit or top >= (scheduler_block or top + 1),
            provably_missed=not any(sent.hit.most for sent in replays),
            cold_seconds=cold.reply.seconds,
            replay_seconds=min(sent.reply.seconds for sent in replays),
        )

    async def _step_hits(self, rung: int) -> bool:
        multiple_before = self.multiple
        sent = await self._ladder.send(self._prober, rung + OVERHANG)
        self._climbed.append((rung, sent))
        if not 0 < self.multiple <= self.sent_before:
            return False
        proven = sent.hit.least > 0 or came_sooner(sent, self._climbed[-2][1])
        if not (proven or (sent.hit.most and self.multiple != multiple_before)):
            return False
        proven = proven and (sent.hit.least > 0 or rung > LONGEST_UNTIMED_PROMPT)
        # Users' hits can by chance round ours up to a multiple of the gcd, but hardly three times running.
        for _ in range(SENDS_TO_HIT - 1 if sent.hit.least != sent.hit.most else 0):
            if self._refining_needs_the_rest(rung):
                break
            again = await self._ladder.send(self._prober, rung + OVERHANG)
            # A repeat proves only its own length: less a dropped block, it hits as a shorter one would.
            proven = proven or (again.hit.least > 0 and rung == self.sent_before)
        self._shortest_hit = self.sent_before if proven else 0
        return True

    def _refining_needs_the_rest(self, rung: int) -> bool:
        """Past one step of the grid it must send prompts of its own, and they confirm as a repeat would."""
        left = self._prober.tokens_left - rung
        return self.sent_before > self.multiple and left < SENDS_TO_HIT * (self.multiple + OVERHANG)

    async def refine(self) -> Grid:
        while True:
            grid = self.multiple
            # Unless the climb has shown that a prompt of one grid step hits, the last block may be dropped.
            drops = self._shortest_hit != grid and not await self._replay_hits(grid)
            if self.multiple < grid:
                continue
            # A hit from under two steps speaks against a drop only if users could have spoilt that replay.
            # vLLM 0.25 gives such a hit to a hybrid that does drop.
            alone = all(sent.alone for _, sent in self._climbed)
            # With the drop, any finer grid would have hit one step short.
            if drops and (alone or not 0 < self._shortest_hit < 2 * grid):
                return Grid(grid, drops_last_block=True)
            if not self.ruled_out_finer():
                await self._replay_hits(self._largest_finer_grid() or grid - OVERHANG - 1)
            if self.multiple == grid:
                return Grid(grid)

    def ruled_out_finer(self, *, may_drop: bool = False) -> bool:
        """Whether the climb passed a length that any finer grid would have hit."""
        grid, finer, steps = self.multiple, self._largest_finer_grid(), 1 + may_drop
        missed = (rung for rung, _ in self._climbed if rung < min(steps * grid, max(self.sent_before, grid)))
        return grid <= OVERHANG + 1 or bool(finer and any(rung >= steps * finer for rung in missed))

    def _largest_finer_grid(self) -> int | None:
        grid = self.multiple
        if grid % self._block:
            return None
        blocks = grid // self._block
        return next((grid // parts for parts in range(2, blocks + 1) if blocks % parts == 0), None)

    async def _replay_hits(self, length: int) -> bool:
        prompt = self._fresh_prompt()
        return await prompt.resend_until_hit(self._prober, await prompt.send(self._prober, length + OVERHANG))

    def _fresh_prompt(self) -> NoisePrompt:
        self._prompts.append(NoisePrompt(self._vocabulary, self._prober.fresh_salt()))
        return self._prompts[-1]
