"""One data-parallel engine, from a start to the next: its cache, its counters and its requests."""

from collections.abc import Sequence
from random import Random

from specwatch.simulator import drafter, language
from specwatch.simulator.block_cache import BlockCache
from specwatch.simulator.counters import Counters, EngineReading
from specwatch.simulator.faults import (
    BadOutput,
    ChunkedPrefillCrash,
    DiesOnPrompt,
    Fault,
    HiddenHits,
    Situation,
    SlowSteps,
)
from specwatch.simulator.generation import Generation, Step
from specwatch.simulator.profile import Profile
from specwatch.simulator.request import ServerDown
from specwatch.simulator.tokenizer import END
from specwatch.simulator.traffic import IDLE, Load
from specwatch.simulator.users import Users, queue_seconds, step_seconds
from specwatch.simulator.wobble import Wobble

# Timers can fire a rounding error early; a step so near its time is done.
_CLOCK_SLACK = 1e-6


class Engine:
    def __init__(self, index: int, profile: Profile, started_at: float, rng: Random) -> None:
        self.faults = profile.faults
        self.load = IDLE
        self.active: list[Generation] = []
        self._index, self._profile, self._started_at, self._rng = index, profile, started_at, rng
        # Users draw from a stream of their own, so that a scrape does not change what a request gets.
        self._users_rng = Random(rng.random())
        self._wobble = Wobble(profile.accept_wobble, profile, Random(rng.random()))
        self._step_wobble = Wobble(profile.step_wobble, profile, Random(rng.random()))
        positions = profile.k if profile.method else 0
        self._counters = Counters(accepted_per_position=[0] * positions)
        self._api_share = self._counters.copy()
        self._prefill_debt = 0.0
        self.empty_cache()

    def empty_cache(self) -> None:
        self._cache = BlockCache(self._profile)
        self._users = Users(self._profile, self._counters, self._cache, self._users_rng)

    def users_totals(self) -> Counters:
        totals = self._counters.copy()
        totals.add(self._api_share, sign=-1)
        return totals

    def read(self, now: float) -> EngineReading:
        profile, load = self._profile, self.load
        running = min(load.users, profile.max_running)
        waiting = load.users - running
        held = running * (load.fresh_tokens + load.output_tokens // 2)
        held += min(running, load.prefixes) * load.prefix_tokens
        for generation in self.active:
            self.count(generation, now)
            if generation.scheduled_at > now:
                waiting += 1
            else:
                running += 1
                held += len(generation.request.prompt)
        return EngineReading(
            self._counters.copy(), running, waiting, min(1.0, held / profile.kv_capacity_tokens)
        )

    def serve_users(self, load: Load, now: float, seconds: float) -> None:
        if self._prefill_debt:
            # An API request's prefill takes its time from the users, who go on at half speed meanwhile.
            lost = min(self._prefill_debt, seconds / 2 if load.users else seconds)
            self._prefill_debt -= lost
            seconds -= lost
        if load.users:
            others = len(self.active)
            faults = self._faults_in(self._users.situation(load, others, now), now)
            self._users.serve(load, now, seconds, others, faults, self._wobble.at(now, self._running()))

    def admit(self, generation: Generation, now: float) -> None:
        profile, request = self._profile, generation.request
        length, running = len(request.prompt), self._running() + 1
        situation = Situation(
            request.temperature > 0, running > 1, length, structured=bool(request.only_reply)
        )
        hit = self._cache.admit(request, self._faults_in(situation, now), now)
        reply = language.write(request, profile, self._rng, batched=situation.batched)
        situation = situation._replace(cache_age=hit.age, prose=reply.style == "prose")
        faults = self._faults_in(situation, now)
        kinds, computed = set(map(type, faults)), length - hit.tokens
        spans_chunks = hit.tokens and computed > profile.prefill_chunk_tokens
        if DiesOnPrompt in kinds or (ChunkedPrefillCrash in kinds and spans_chunks):
            raise ServerDown
        for fault in faults:
            if isinstance(fault, BadOutput):
                reply = language.corrupt(fault.kind, request, self._rng)

        generation.situation, generation.reply, generation.computed_tokens = situation, reply, computed
        generation.cached_tokens = 0 if HiddenHits in kinds else hit.tokens
        generation.scheduled_at = now + queue_seconds(profile, self.load)
        begun = generation.scheduled_at + step_seconds(profile, running, faults)
        rate = profile.prefill_tokens_per_second
        if profile.prefix_caching:
            generation.lookup_counts_at = begun + min(computed, profile.prefill_chunk_tokens) / rate
        # A lone uncached token is padded with dummy drafts, and they count as rejected.
        padded = hit.tokens and computed == 1 and profile.release >= (0, 25)
        generation.steps = [
            Step(begun + computed / rate, 1, profile.k_at(running) if padded else 0, 0, False)
        ]
        self._prefill_debt += computed / rate
        self.active.append(generation)
        self._plan_all(now)

    def count(self, generation: Generation, now: float) -> None:
        """Brings the counters up to `now` for one request."""
        news = Counters(accepted_per_position=[0] * len(self._counters.accepted_per_position))
        generation.count(now + _CLOCK_SLACK, news)
        self._add(news)

    def release(self, generation: Generation, now: float) -> None:
        """Ends a request, whether it is complete or its client has left."""
        self.count(generation, now)
        self.active.remove(generation)
        tokens = generation.tokens
        if generation.steps_done < len(generation.steps):
            del generation.steps[generation.steps_done :]
            generation.finish_reason = "abort"  # vLLM drops it without counting it as finished.
        elif tokens[-1] == END and not generation.request.ignore_eos:
            generation.finish_reason = "stop"
            self._add(Counters(finished_by_stop=1))
        else:
            generation.finish_reason = "length"
            self._add(Counters(finished_by_length=1))
        self._cache.release(generation.request, tokens, self._faults_in(generation.situation, now), now)
        self._plan_all(now)

    def _add(self, news: Counters) -> None:
        self._counters.add(news)
        self._api_share.add(news)

    def _running(self) -> int:
        return min(self.load.users, self._profile.max_running) + len(self.active)

    def _faults_in(self, situation: Situation, now: float) -> Sequence[Fault]:
        faults = [
            fault
            for fault in self.faults
            if fault.engine in (None, self._index)
            and fault.onset(self._started_at) <= now
            and fault.covers(situation)
        ]
        if self._profile.step_wobble:
            faults.append(SlowSteps(1 / self._step_wobble.at(now, self._running())))
        return faults

    def _plan_all(self, now: float) -> None:
        """The batch has changed, so the steps to come are drawn again for all that are in it."""
        for generation in self.active:
            if len(generation.steps) > 1:
                self.count(generation, now)
                del generation.steps[generation.steps_done + 1 :]  # The step under way stands.
            self._plan(generation, now)
            generation.wake()

    def _plan(self, generation: Generation, now: float) -> None:
        profile, reply = self._profile, generation.reply
        time, end, length = generation.steps[-1].time, generation.steps[-1].end, len(reply.tokens)
        if end == length:
            return
        running, fingerprint = self._running(), language.fingerprint(generation.request.prompt)
        situation = generation.situation._replace(batched=running > 1)
        k = profile.k_at(running)
        streamed = next(step.end for step in reversed(generation.steps) if not step.merged)
        for passage_end in (reply.prose_from or 0, length):
            if end >= passage_end:
                continue
            style = reply.style_at(end)
            faults = self._faults_in(situation._replace(prose=style == "prose"), now)
            seconds = step_seconds(profile, running, faults)
            chance = drafter.token_chance(style, situation.sampled, fingerprint, profile)
            curve = (
                ()
                if chance is None or not k
                else drafter.survival(chance, k, faults, self._wobble.at(now, running))
            )
            drafted = len(curve)
            repeats = profile.repeats_when_alone and running == 1 and not faults
            draw = Random(language.fingerprint(reply.tokens)).random if repeats else self._rng.random
            while end < passage_end:
                luck, accepted = draw(), 0
                while accepted < drafted and luck < curve[accepted]:
                    accepted += 1
                time, end = time + seconds, min(length, end + 1 + accepted)
                merged = end < length and (
                    draw() < profile.merged_chunk_share or end - streamed < profile.stream_interval
                )
                streamed = streamed if merged else end
                generation.steps.append(Step(time, end, drafted, accepted, merged))
