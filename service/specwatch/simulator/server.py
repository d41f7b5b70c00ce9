"""The simulated vLLM, below its HTTP layer."""

import math
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from dataclasses import replace
from random import Random

from specwatch.simulator.clock import Clock
from specwatch.simulator.counters import ApiTotals, Counters, EngineReading
from specwatch.simulator.engine import Engine
from specwatch.simulator.faults import Fault
from specwatch.simulator.generation import Chunk, Generation
from specwatch.simulator.profile import Profile
from specwatch.simulator.request import Rejected, Request, ServerDown
from specwatch.simulator.tokenizer import VOCABULARY_SIZE, decode, encode
from specwatch.simulator.traffic import IDLE, Load, Traffic
from specwatch.simulator.wobble import WOBBLE_SECONDS

RECORD_LENGTH = 2000


class Simulator:
    def __init__(self, profile: Profile | None = None, seed: int = 0) -> None:
        self.profile = profile or Profile()
        self.running = True
        self.asleep = False
        self.starts = 1
        self.crashes = 0
        self.process_start_time = time.time()
        self.requests: deque[Generation] = deque(maxlen=RECORD_LENGTH)
        self.api_totals = ApiTotals()
        self.on_start_or_stop: list[Callable[[], None]] = []
        self._rng, self._traffic_rng = Random(seed), Random(f"traffic {seed}")
        self._clock = Clock()
        self._engines: list[Engine] = []  # Built at the first use inside a loop, when the time is known.
        self._started_at = self._served_until = self._in_flight_until = 0.0
        self._earlier_users_totals = Counters()
        self._phases: Iterator[tuple[float, Load]] | None = None
        self._load, self._phase_end = IDLE, math.inf
        self._catch_up()

    def set_faults(self, *faults: Fault) -> None:
        """Replaces the faults, with no restart."""
        self._catch_up()
        self.profile = replace(self.profile, faults=faults)
        for engine in self._engines:
            engine.faults = faults

    def set_traffic(self, traffic: Traffic | None) -> None:
        self._catch_up()
        self.profile, self._phases = replace(self.profile, traffic=traffic), None

    def stop(self) -> None:
        """Cuts the requests in flight, and refuses connections until `restart`."""
        now = self._catch_up()
        engines, self._engines, self.running = self._engines, [], False
        for engine in engines:
            self._earlier_users_totals.add(engine.users_totals())
            for generation in engine.active:
                generation.finish_reason = "died"
                self._record_end(generation, now)
                generation.wake()
        self._announce()

    def restart(self, profile: Profile | None = None) -> None:
        """Starts afresh at once. Without a profile, the present one stays, faults and all."""
        self.stop()
        if profile and profile.traffic != self.profile.traffic:
            self._phases = None
        self.profile = profile or self.profile
        self.process_start_time += max(1.0, self._clock.now - self._started_at)
        self.starts += 1
        self.running, self.asleep = True, False
        self._catch_up()
        self._announce()

    def sleep(self) -> None:
        """Users pause and the cache is lost. A request now kills the server."""
        self._catch_up()
        self.asleep = True
        for engine in self._engines:
            engine.empty_cache()

    def wake(self) -> None:
        self._catch_up()
        self.asleep = False

    def users_totals(self) -> Counters:
        """What users' traffic alone has added to the counters, over all engines and restarts."""
        self._catch_up()
        totals = self._earlier_users_totals.copy()
        for engine in self._engines:
            totals.add(engine.users_totals())
        return totals

    def read(self) -> list[EngineReading]:
        """What `/metrics` is made from, engine by engine."""
        now = self._serving_now()
        return [engine.read(now) for engine in self._engines]

    def uptime(self) -> float:
        return self._serving_now() - self._started_at

    def tokenize(self, text: str) -> list[int]:
        self._serving_now()
        return encode(text)

    def detokenize(self, tokens: Sequence[int]) -> str:
        self._serving_now()
        _check_vocabulary(tokens)
        return decode(tokens)

    async def generate(self, request: Request) -> Generation:
        """Runs a request to its end, in one sleep unless the batch changes. Cancelling aborts it."""
        return await self.finish(self.submit(request))

    async def finish(self, generation: Generation) -> Generation:
        try:
            while generation.steps_done < len(generation.steps):
                await self._wait_for(generation, generation.steps[-1].time)
        finally:
            self.release(generation)
        return generation

    def submit(self, request: Request) -> Generation:
        """Begins a request for `finish` or `stream`. A caller that leaves a stream must `release` it."""
        now = self._serving_now()
        self._check(request)
        index = self._rng.randrange(self.profile.engines) if request.engine is None else request.engine
        generation = Generation(request, index, now)
        self.requests.append(generation)
        self.api_totals.requests += 1
        if not any(engine.active for engine in self._engines):
            self._in_flight_until = now
        try:
            if self.asleep:
                raise ServerDown
            self._engines[index].admit(generation, now)
        except ServerDown:
            generation.finish_reason, generation.ended_at = "died", now
            self.crashes += 1
            self.stop()
            raise
        self.api_totals.computed_prompt_tokens += generation.computed_tokens
        return generation

    async def stream(self, generation: Generation) -> AsyncGenerator[Chunk, None]:
        """Yields chunks at their times. `finish_reason` is set when the last one comes."""
        sent = index = 0
        while index < len(generation.steps):
            while generation.steps_done <= index:
                await self._wait_for(generation, generation.steps[index].time)
            step = generation.steps[index]
            index += 1
            if step.end == len(generation.reply.tokens):
                self.release(generation)
            if not step.merged:
                yield Chunk(step.time, generation.reply.tokens[sent : step.end])
                sent = step.end

    def release(self, generation: Generation) -> None:
        if generation.finish_reason is None:
            now = self._catch_up()
            self._engines[generation.engine].release(generation, now)
            self._record_end(generation, now)

    async def _wait_for(self, generation: Generation, moment: float) -> None:
        if generation.finish_reason is None:
            self._clock.tick()
            await generation.sleep(moment - self._clock.now)
        if generation.finish_reason is not None:
            raise ServerDown
        self._clock.tick()
        self._engines[generation.engine].count(generation, self._clock.now)

    def _record_end(self, generation: Generation, now: float) -> None:
        generation.ended_at = now
        self.api_totals.output_tokens += len(generation.tokens)
        self.api_totals.seconds_in_flight += now - self._in_flight_until
        self._in_flight_until = now

    def _check(self, request: Request) -> None:
        limit, length = self.profile.max_model_len, len(request.prompt)
        if not length:
            raise Rejected("The decoder prompt cannot be empty")
        if length + max(1, request.max_tokens) > limit:
            raise Rejected(
                f"This model's maximum context length is {limit} tokens. However, you requested "
                f"{request.max_tokens} output tokens and your prompt contains {length} input tokens."
            )
        if request.max_tokens < 1:
            raise Rejected(f"max_tokens must be at least 1, got {request.max_tokens}.")
        if request.engine is not None and not 0 <= request.engine < self.profile.engines:
            raise Rejected(
                f"data_parallel_rank {request.engine} is out of range [0, {self.profile.engines})."
            )
        _check_vocabulary(request.prompt)

    def _announce(self) -> None:
        for callback in self.on_start_or_stop:
            callback()

    def _serving_now(self) -> float:
        if not self.running:
            raise ServerDown
        return self._catch_up()

    def _catch_up(self) -> float:
        """Serves the users up to the present, which it returns. Nothing happens between calls."""
        if not self._clock.tick():
            return self._clock.now
        now, profile, start = self._clock.now, self.profile, self._served_until
        if self._phases is None:
            self._phases = profile.traffic.phases(self._traffic_rng) if profile.traffic else iter(())
            start = self._phase_end = start if self._engines else now
        while True:
            while self._phase_end <= start:
                seconds, self._load = next(self._phases, (math.inf, IDLE))
                self._phase_end += seconds
            load = IDLE if self.asleep else self._load
            if start >= now:
                break
            end = min(now, self._phase_end, start + WOBBLE_SECONDS if load.users else now)
            for fault in profile.faults:
                if start < (onset := fault.onset(self._started_at)) < end:
                    end = onset
            for engine in self._engines:
                engine.serve_users(load, start, end - start)
            start = end
        self._served_until = now
        if self.running and not self._engines:
            self._started_at = now
            self._engines = [
                Engine(i, profile, now, Random(self._rng.random())) for i in range(profile.engines)
            ]
        for engine in self._engines:
            engine.load = load
        return now


def _check_vocabulary(tokens: Sequence[int]) -> None:
    for token in (min(tokens, default=0), max(tokens, default=0)):
        if not 0 <= token < VOCABULARY_SIZE:
            raise Rejected(f"Token id {token} is out of vocabulary")
