"""Users' traffic on one engine, worked out in aggregate: no request of theirs exists on its own."""

from collections.abc import Sequence
from random import Random

from specwatch.simulator.block_cache import BlockCache
from specwatch.simulator.counters import Counters
from specwatch.simulator.drafter import chance_for, survival
from specwatch.simulator.faults import BadOutput, Fault, HiddenHits, NoHits, Situation, SlowSteps
from specwatch.simulator.profile import Profile
from specwatch.simulator.traffic import Load

NGRAM_DRAFT_SHARE = 0.3  # Of steps: the others find no match to propose.
_CORRUPT_ACCEPT_LENGTH = {"garbage": 1.05, "loop": 30.0, "empty": 1.0}


def step_seconds(profile: Profile, running: int, faults: Sequence[Fault]) -> float:
    seconds = profile.step_seconds * (1 + profile.step_growth * (running - 1))
    for fault in faults:
        if isinstance(fault, SlowSteps):
            seconds *= fault.factor
    return seconds


def queue_seconds(profile: Profile, load: Load) -> float:
    """How long a new request waits for those before it."""
    waiting = load.users - profile.max_running
    if waiting <= 0:
        return 0.0
    steps = load.output_tokens / min(load.accept_length, profile.k_at(profile.max_running) + 1)
    return waiting / profile.max_running * steps * step_seconds(profile, profile.max_running, ())


class Users:
    """Adds to `counters` what a load does in a stretch of time.

    A fractional count is rounded up or down at random, so that short stretches add up to the right total.
    """

    def __init__(self, profile: Profile, counters: Counters, cache: BlockCache, rng: Random) -> None:
        self._profile, self._counters, self._cache, self._rng = profile, counters, cache, rng
        self._prefix_set: int | None = None
        self._prefixes_since = 0.0
        self._cold_requests = 0
        self._computed_per_request = 1.0

    def situation(self, load: Load, api_requests: int, now: float) -> Situation:
        warm = self._prefix_set == load.prefix_set and self._hit_blocks(load) > 0
        return Situation(
            sampled=load.sampled,
            batched=load.users + api_requests > 1,
            prompt_tokens=load.prefix_tokens + load.fresh_tokens,
            cache_age=now - self._prefixes_since if warm and self._profile.prefix_caching else None,
            prose=load.accept_length < 4,
            from_users=True,
        )

    def serve(
        self,
        load: Load,
        now: float,
        seconds: float,
        api_requests: int,
        faults: Sequence[Fault],
        wobble: float,
    ) -> None:
        profile, counters, draw = self._profile, self._counters, self._rng.random
        running = min(load.users, profile.max_running)
        step = step_seconds(profile, running + api_requests, faults)
        k = profile.k_at(running + api_requests)
        # Replies cannot be written faster than their prompts are computed.
        steps_per_request = load.output_tokens / min(load.accept_length, k + 1)
        most_steps = profile.prefill_tokens_per_second / self._computed_per_request * steps_per_request
        steps = int(min(running / step, most_steps) * seconds + draw())
        accept_length, empty = load.accept_length, False
        for fault in faults:
            if isinstance(fault, BadOutput):
                accept_length, empty = _CORRUPT_ACCEPT_LENGTH[fault.kind], fault.kind == "empty"
        accepted = 0
        if k and steps and not empty:
            drafts = int(steps * NGRAM_DRAFT_SHARE + draw()) if profile.method == "ngram" else steps
            accepted = self._draft(drafts, survival(chance_for(accept_length, profile.k), k, faults), wobble)

        requests = int((steps + accepted) / load.output_tokens + draw())
        if empty:
            steps = 0
        # A reply ends, on average, halfway through what its last step accepted.
        cut = min(accepted, requests * accepted // (2 * steps)) if accepted else 0
        generated = requests + steps + accepted - cut
        counters.decode_steps += steps
        counters.decode_seconds += steps * step
        counters.cut_tokens += cut
        counters.generation_tokens += generated
        self._cache.users_tokens += generated
        if requests:
            self._prefill(load, requests, step, faults, now)

    def _draft(self, drafts: int, curve: tuple[float, ...], wobble: float) -> int:
        counters, expected = self._counters, sum(curve)
        scale = float(drafts)
        if drafts >= 16 and expected:
            # Near enough the spread of a geometric count that k cuts off.
            spread = (expected * (1 + expected) * (1 - expected / len(curve)) / drafts) ** 0.5
            scale *= max(0.0, (1 + expected) * wobble - 1 + self._rng.gauss(0.0, spread)) / expected
        # One rounding for all positions keeps each count at or below the one before.
        rounding, accepted, per_position = self._rng.random(), 0, counters.accepted_per_position
        for position, share in enumerate(curve):
            count = int(scale * share + rounding)
            if count > drafts:
                count = drafts
            per_position[position] += count
            accepted += count
        counters.drafts += drafts
        counters.draft_tokens += drafts * len(curve)
        counters.accepted_tokens += accepted
        return accepted

    def _prefill(self, load: Load, requests: int, step: float, faults: Sequence[Fault], now: float) -> None:
        profile, counters = self._profile, self._counters
        fresh = requests * load.fresh_tokens + int((self._rng.random() - 0.5) * load.fresh_tokens)
        hits = 0
        if profile.prefix_caching and NoHits not in map(type, faults):
            hits = self._hits(load, requests, faults, now)
        prompt = max(requests * load.prefix_tokens + fresh, hits + requests)
        reported = 0 if HiddenHits in map(type, faults) else hits
        if profile.prefix_caching:
            counters.cache_queries += prompt
            counters.cache_hits += reported
        queued = requests * queue_seconds(profile, load)
        prefill = (prompt - hits) / profile.prefill_tokens_per_second
        counters.prompt_tokens += prompt
        counters.cached_prompt_tokens += reported
        counters.first_tokens += requests
        counters.finished_by_stop += requests
        counters.queue_seconds += queued
        counters.first_token_seconds += queued + requests * step + prefill
        self._cache.users_tokens += prompt - hits
        self._computed_per_request = (prompt - hits) / requests

    def _hits(self, load: Load, requests: int, faults: Sequence[Fault], now: float) -> int:
        grid, draw = self._cache.grid, self._rng.random
        if load.prefix_set != self._prefix_set:
            self._prefix_set, self._prefixes_since = load.prefix_set, now
            self._cold_requests = load.prefixes * (2 if grid.sparse else 1)
        cold = min(requests, self._cold_requests)
        self._cold_requests -= cold
        # A prefix is still cached if one of the latest requests that fit in the cache used it.
        kept = self._cache.capacity(faults) // (load.prefix_tokens + load.fresh_tokens + load.output_tokens)
        warm = int((requests - cold) * (1 - (1 - 1 / load.prefixes) ** kept) + draw())
        return int(warm * self._hit_blocks(load) + draw()) * grid.alignment

    def _hit_blocks(self, load: Load) -> float:
        """The mean hit on a cached prefix, in steps of the grid."""
        grid = self._cache.grid
        if load.prefixes == 1 or not load.prefix_tokens:
            return grid.longest_hit(load.prefix_tokens) // grid.alignment
        longest = (1.5 * load.prefix_tokens - grid.dropped) / grid.alignment
        width = load.prefix_tokens / grid.alignment
        return (_area_under_floor(longest) - _area_under_floor(longest - width)) / width


def _area_under_floor(x: float) -> float:
    whole = int(x)
    return whole * (x - (whole + 1) / 2) if x > 0 else 0.0
