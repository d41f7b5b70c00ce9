"""Servers that step all their requests together, with step times that are not linear in k.

They share nothing with the predictor. `Machine.true_speed` runs the same engine with no client at all.
"""

import asyncio
import math
import zlib
from dataclasses import dataclass, field
from random import Random

from specwatch_probes.client.protocol import Chunk, Model, Reply
from specwatch_probes.errors import ServerGoneError
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.scrape import CacheConfig, Engine, Scrape
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS

SHAPES = ("flat-then-steep", "graph-sizes", "parallel")
BLOCK = 16


@dataclass(frozen=True)
class Machine:
    method: str = "eagle3"
    version: str = "0.32.0"
    # A step is bound by memory up to `knee` tokens, and by arithmetic beyond.
    floor_seconds: float = 0.01
    knee: float = 64
    graph_sizes: tuple[int, ...] = ()
    stream_seconds: float = 2e-5
    # Of the floor: one pass of the drafter, and what verifying costs at any k.
    draft_share: float = 0.08
    overhead_share: float = 0.03
    # The chance of a draft token on each prompt, and what is left of it at each later position.
    ease: tuple[float, ...] = (0.65, 0.8, 0.9, 0.5)
    fading: float = 0.97
    jitter: float = 0.02
    # From this k on, a kernel is lost. Nothing that a plain server does gives it away.
    cliff: tuple[int, float] = (99, 1.0)
    capacity: int = 400_000
    prefill_slowdown: float = 1.0
    max_streams: int = 256
    ignores_schedule: bool = False

    def step_seconds(self, streams, verified, prefilled, k):
        tokens = verified + prefilled
        padded = next((size for size in self.graph_sizes if size >= tokens), tokens)
        seconds = self._pass(padded) + streams * self.stream_seconds
        if prefilled:
            seconds += (self.prefill_slowdown - 1) * prefilled * self.floor_seconds / self.knee
        if not k:
            return seconds
        passes = {"dflash": 2 * self._pass(verified), "ngram": 0}.get(self.method, k * self._pass(streams))
        seconds += self.draft_share * passes + self.overhead_share * self.floor_seconds
        return seconds * (self.cliff[1] if k >= self.cliff[0] else 1)

    def _pass(self, tokens):
        return self.floor_seconds * (1 + (tokens / self.knee) ** 4) ** 0.25

    def true_speed(self, streams, k, output_tokens=128, requests=240):
        """Tokens a second for each stream, over many replies in a closed loop."""
        batch = Batch(self, {"num_speculative_tokens": k}, Random(0))
        now, seconds, tokens, sent, ended = 0.0, 0.0, 0, 0, 0
        while ended < requests + streams:
            while len(batch.jobs) < streams:
                prompt = BUILT_IN_PROMPTS[sent % len(BUILT_IN_PROMPTS)].prompt
                length = output_tokens if sent >= streams else 2 + sent * output_tokens // streams
                batch.jobs.append(Job(prompt, len(prompt) // 4, length, Random(sent), number=sent))
                sent += 1
            running, took = batch.begin_step()
            now += took
            for job in batch.end_step(running, now):
                ended += job.number < requests + streams
                if streams <= job.number < requests + streams:
                    seconds += job.chunks[-1][0] - job.chunks[0][0]
                    tokens += job.made - 1
        return tokens / seconds


def random_machine(seed):
    random, shape = Random(seed), SHAPES[seed % len(SHAPES)]
    stride = random.choice((8, 16, 32))
    sizes = random.choice(((1, 2, 4, *range(stride, 513, stride)), tuple(2**power for power in range(10))))
    return Machine(
        method="dflash" if shape == "parallel" else random.choice(("eagle3", "mtp", "eagle3", "ngram")),
        floor_seconds=random.uniform(0.006, 0.03),
        knee=2 ** random.uniform(3, 7.5),
        graph_sizes=sizes if shape == "graph-sizes" or (shape == "parallel" and seed % 2) else (),
        stream_seconds=random.uniform(0, 6e-5),
        draft_share=random.uniform(0.03, 0.2),
        overhead_share=random.uniform(0, 0.1),
        ease=tuple(random.uniform(0.4, 0.95) for _ in BUILT_IN_PROMPTS),
        fading=random.uniform(0.88, 1.0),
    )


@dataclass(eq=False)
class Job:
    prompt: object
    to_prefill: int
    length: int
    random: Random
    number: int = 0
    made: int = 0
    chunks: list = field(default_factory=list)
    done: object = None

    def __post_init__(self):
        texts = [each.prompt for each in BUILT_IN_PROMPTS]
        self.kind = texts.index(self.prompt) if self.prompt in texts else 0
        # How hard each place of the text is, whatever k.
        self.hardness = [self.random.random() for _ in range(self.length + 40)]


class Batch:
    def __init__(self, machine, config, random):
        self.machine, self.random, self.jobs = machine, random, []
        self.k = (config or {}).get("num_speculative_tokens", 0)
        schedule = (config or {}).get("num_speculative_tokens_per_batch_size", ())
        self.schedule = () if machine.ignores_schedule else schedule
        self.totals = dict.fromkeys(
            ("drafts", "drafted", "accepted", "generated", "first_tokens", "requests"), 0
        )

    def begin_step(self):
        machine, jobs = self.machine, self.jobs[: self.machine.max_streams]
        k = next((k for _, end, k in self.schedule if len(jobs) <= end), self.k)
        running = [(job, k if job.made and self._proposes(job) else 0) for job in jobs]
        verified = sum(1 + drafted for job, drafted in running if job.made)
        prefilled = sum(job.to_prefill for job in jobs if not job.made)
        seconds = machine.step_seconds(len(jobs), verified, prefilled, k)
        return running, seconds * math.exp(self.random.gauss(0, machine.jitter))

    def _proposes(self, job):
        return (
            self.machine.method != "ngram" or job.hardness[job.made // 16] < self.machine.ease[job.kind] - 0.2
        )

    def end_step(self, running, now):
        totals, ended = self.totals, []
        for job, drafted in running:
            accepted, chance = 0, self.machine.ease[job.kind]
            while accepted < drafted and job.hardness[job.made + accepted] < chance:
                accepted, chance = accepted + 1, chance * self.machine.fading
            tokens = min(1 + accepted, job.length - job.made)
            totals["first_tokens"] += not job.made
            totals["drafts"] += drafted > 0
            totals["drafted"] += drafted
            totals["accepted"] += accepted
            totals["generated"] += tokens
            job.made += tokens
            job.chunks.append((now, tokens))
            if job.made == job.length and job in self.jobs:
                totals["requests"] += 1
                self.jobs.remove(job)
                ended.append(job)
        return ended


class MachineClient:
    """The probes' client, on one launch of a machine."""

    def __init__(self, machine, config, seed=0):
        self._machine, self.batch = machine, Batch(machine, config, Random(seed))
        self._stepping, self._cached = None, set()
        self.most_streams, self.dies_at = 0, math.inf

    async def scrape(self):
        k = self.batch.k
        return Scrape(
            {"0": Engine(Counters(**self.batch.totals), len(self.batch.jobs))},
            CacheConfig(BLOCK, prefix_caching=True, capacity_tokens=self._machine.capacity),
            model="machine",
            speculates=k > 0,
            k=k or None,
        )

    async def version(self):
        return self._machine.version

    async def is_healthy(self):
        return self.most_streams < self.dies_at

    async def model(self):
        return Model("machine", "machine", 8192)

    async def tokenize(self, model, text):
        return [zlib.crc32(word.encode()) % 1000 for word in text.split()]

    async def generate(self, model, request, engine, on_token=None):
        loop, prompt = asyncio.get_running_loop(), request.prompt
        length = len(prompt) // 4 if isinstance(prompt, str) else len(prompt)
        cached = (length - 1) // BLOCK * BLOCK if request.salt in self._cached else 0
        self._cached.add(request.salt)
        # Rounding differs from batch to batch, so no two replies are quite the same.
        job = Job(prompt, length - cached, request.max_tokens, Random(self.batch.random.random()))
        job.done, began = loop.create_future(), loop.time()
        self.batch.jobs.append(job)
        self.most_streams = max(self.most_streams, len(self.batch.jobs))
        if self.most_streams >= self.dies_at:
            raise ServerGoneError("the connection broke")
        if self._stepping is None or self._stepping.done():
            self._stepping = loop.create_task(self._step())
        try:
            await job.done
        finally:
            if job in self.batch.jobs:
                self.batch.jobs.remove(job)
        chunks = [Chunk(tokens, "", at - began) for at, tokens in job.chunks]
        return Reply(chunks, prompt_tokens=length, output_tokens=job.made, seconds=loop.time() - began)

    async def _step(self):
        while self.batch.jobs:
            running, seconds = self.batch.begin_step()
            await asyncio.sleep(seconds)
            for job in self.batch.end_step(running, asyncio.get_running_loop().time()):
                if not job.done.done():
                    job.done.set_result(None)

    def shown(self, text, limit=300):
        return text[:limit]
