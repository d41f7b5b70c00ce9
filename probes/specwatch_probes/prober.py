"""Sends probe requests. Every one passes through here, and so through the budget and the safety rules."""

import asyncio
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from specwatch_probes.attribution import Sent, attribute, is_counted, less_probe
from specwatch_probes.client.protocol import Model, Reply, Request
from specwatch_probes.drafting import shows_single_steps
from specwatch_probes.errors import AsleepError, BudgetSpentError, BusyError, ServerError, SpecwatchError
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.observer import Observer

# A prompt this short goes even to a server that is never idle.
SMALL_PROMPT_TOKENS = 512
KV_NEARLY_FULL = 0.9
WATCH_READINGS = 8
COUNTER_POLL_SECONDS = (0.02, 0.05, 0.1, 0.3, 0.6, 1.0)
# For a server that does not state its limit.
ASSUMED_MAX_LENGTH = 2048
STREAM_TRIES, STREAM_TOKENS = 3, 20


@dataclass(slots=True)
class Cost:
    requests: int = 0
    computed_prompt_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0

    def add(self, other: "Cost") -> None:
        self.requests += other.requests
        self.computed_prompt_tokens += other.computed_prompt_tokens
        self.output_tokens += other.output_tokens
        self.seconds += other.seconds


@dataclass(frozen=True, slots=True)
class Allowance:
    seconds: float
    prompt_tokens: int
    # Prompt tokens that may still displace users' cached blocks.
    cache_tokens: float = math.inf
    # The longest single prompt, for the cache's sake.
    longest_prompt: float = math.inf
    # Seconds to wait for users' queue to drain. Small prompts then take their turn in it.
    patience: float = 20.0


@dataclass(slots=True)
class Prober:
    """One probe's access to a server."""

    observer: Observer
    model: Model
    allowance: Allowance
    random: Random
    engine: str | None = None
    takes_salt: bool = True
    cost: Cost = field(default_factory=Cost)
    transcript: list[str] = field(default_factory=list)
    # From a request's start until the counters could be read after it.
    in_flight: bool = False
    _waited: float = 0.0
    _restarts: int = field(init=False)

    def __post_init__(self) -> None:
        self._restarts = self.observer.meter.restarts

    @property
    def scrape(self) -> Scrape:
        assert self.observer.meter.last, "a server is scraped before it is probed"
        return self.observer.meter.last

    @property
    def hit_gcd(self) -> int:
        return self.observer.meter.gcd_of_hits(self.engine)

    @property
    def tokens_left(self) -> int:
        most: float = self.allowance.prompt_tokens
        # A cache that has never been hit holds nothing that users would miss.
        if self.scrape.counters(self.engine).hits or not self.scrape.counts_hits:
            most = min(most, self.allowance.cache_tokens)
        return int(most) - self.cost.computed_prompt_tokens

    def longest_prompt(self, output_tokens: int) -> int:
        # The drafter looks k tokens past the end.
        limit = (self.model.max_length or ASSUMED_MAX_LENGTH) - output_tokens - (self.scrape.k or 0)
        return int(min(limit, self.allowance.longest_prompt))

    def fresh_salt(self) -> str | None:
        """Makes a prompt cold, and keeps it apart from users' cached blocks."""
        return f"{self.random.getrandbits(128):032x}" if self.takes_salt else None

    async def tokenize(self, text: str) -> list[int]:
        return await self.observer.client.tokenize(self.model.name, text)

    async def watch_counters(self, seconds: float) -> None:
        """Each reading between users' hits can lower their gcd, at no cost to the server."""
        for _ in range(WATCH_READINGS):
            await asyncio.sleep(seconds / WATCH_READINGS)
            await self.observer.scrape()

    def excerpt(self, reply: Reply) -> str:
        return self.observer.client.shown(reply.text, 160)

    async def send(self, request: Request, *, expected_hit: int = 0) -> Sent:
        """A request with no salt gets a fresh one."""
        return (await self.send_together([request], expected_hit=expected_hit))[0]

    async def send_together(self, requests: Sequence[Request], *, expected_hit: int = 0) -> list[Sent]:
        speculates = self.scrape.speculates is not False and not self.scrape.v0
        if self.observer.merges_steps is None and speculates and requests[0].max_tokens > 2:
            await self._try_stream()
        return await self._send(requests, expected_hit)

    async def _try_stream(self) -> None:
        """--stream-interval shows nowhere, and makes a dead drafter's chunks look like a perfect one's.

        On random text some step soon accepts nothing, and a stream that does not merge shows that.
        """
        for _ in range(STREAM_TRIES):
            prompt = " ".join(f"{self.random.getrandbits(16):x}" for _ in range(4))
            (sent,) = await self._send([Request(prompt, max_tokens=STREAM_TOKENS, ignore_eos=True)], 0)
            if self.observer.merges_steps is False:
                return
        self.observer.merges_steps = sent.reply.output_tokens == STREAM_TOKENS

    async def _send(self, requests: Sequence[Request], expected_hit: int) -> list[Sent]:
        cold = self.takes_salt and not any(request.salt for request in requests)
        requests = [each if each.salt else replace(each, salt=self.fresh_salt()) for each in requests]
        tokens = sum(request.estimated_tokens for request in requests) - expected_hit
        if tokens > self.tokens_left:
            raise BudgetSpentError(f"the probe needs {tokens:,} more prompt tokens than its budget allows")
        try:
            small = max(request.estimated_tokens for request in requests) <= SMALL_PROMPT_TOKENS
            before = await self._wait_for_turn(small=small)
            self.in_flight = True
            replies, begun = await self._generate(requests, tokens)
            after = await self._wait_until_counted(replies, before)
            if any(map(shows_single_steps, replies)):
                self.observer.merges_steps = False
            merges = self.observer.merges_steps is not False
            batch = attribute(replies, before, begun, after, self.engine, merges=merges)
            self.observer.release(
                after,
                lambda rank, gained: (
                    less_probe(gained, batch, cold=cold) if self.engine in (rank, None) else gained
                ),
            )
        finally:
            self.observer.abandon()
        self.cost.computed_prompt_tokens -= tokens
        for sent in batch:
            self.cost.computed_prompt_tokens += sent.reply.prompt_tokens - (0 if cold else sent.hit.least)
            self.cost.output_tokens += sent.reply.output_tokens
            self.transcript.append(self._describe(sent, cold))
        return batch

    async def _wait_for_turn(self, *, small: bool) -> Scrape:
        patience = min(self.allowance.patience, 2.0) if small else self.allowance.patience
        while True:
            scrape = await self.observer.scrape(hold=True)
            if self.observer.meter.restarts != self._restarts:
                raise ServerError("vLLM restarted during the probe")
            if not scrape.awake:
                raise AsleepError("the engine is asleep, and a request could crash it")
            engines = [each for rank, each in scrape.engines.items() if self.engine in (rank, None)]
            queueing = any(engine.waiting for engine in engines)
            full = any(engine.kv_usage > KV_NEARLY_FULL for engine in engines)
            if not (queueing or full) or (small and self._waited >= patience):
                return scrape
            self.observer.release(scrape, lambda _, gained: gained)
            if self._waited >= patience:
                raise BusyError("users' requests are queueing" if queueing else "the KV cache is nearly full")
            self._waited += 0.5
            await asyncio.sleep(0.5)

    async def _generate(self, requests: Sequence[Request], tokens: int) -> tuple[list[Reply], Scrape | None]:
        """Also the counters at the first token, where steps must be counted by the clock."""
        seconds_left = self.allowance.seconds - self.cost.seconds
        if seconds_left <= 0:
            raise BudgetSpentError("the time allowed for probes is spent")
        clock = asyncio.get_running_loop().time
        began = clock()
        # Charged in full, in case no reply comes to say what it took.
        self.cost.requests += len(requests)
        self.cost.computed_prompt_tokens += tokens
        generate, first_token, begun = self.observer.client.generate, asyncio.Event(), None
        try:
            async with asyncio.timeout(seconds_left), asyncio.TaskGroup() as group:
                tasks = [
                    group.create_task(generate(self.model.name, each, self.engine, first_token.set))
                    for each in requests
                ]
                if self.observer.merges_steps and requests[0].max_tokens > 2:
                    tasks[0].add_done_callback(lambda _: first_token.set())
                    await first_token.wait()
                    with suppress(ServerError):
                        begun = await self.observer.scrape()
        except TimeoutError:
            raise BudgetSpentError("the time allowed for probes is spent") from None
        except ExceptionGroup as failures:
            if isinstance(failures.exceptions[0], SpecwatchError):
                raise failures.exceptions[0] from None
            raise
        finally:
            self.cost.seconds += clock() - began
        return [task.result() for task in tasks], begun

    async def _wait_until_counted(self, replies: Sequence[Reply], before: Scrape) -> Scrape:
        for pause in COUNTER_POLL_SECONDS:
            after = await self.observer.scrape()
            self.in_flight = False
            gained = after.counters(self.engine).minus(before.counters(self.engine))
            if gained.fell or after.started != before.started or before.model not in (None, after.model):
                raise ServerError("vLLM restarted during the probe, or several replicas share its URL")
            if after.v0 or is_counted(replies, gained, after.counters(self.engine)):
                return after
            await asyncio.sleep(pause)
        raise ServerError(
            "/metrics did not count the probe, so another replica or engine served it: "
            "give the URL of one vLLM server"
        )

    def _describe(self, sent: Sent, cold: bool) -> str:
        reply, (least, most) = sent.reply, (0, 0) if cold else sent.hit
        cached = f"{least}" if least == most else f"{least} to {most}"
        line = f"{reply.prompt_tokens} prompt tokens ({cached} cached), {reply.seconds:.2f} s"
        if drafting := sent.drafting():
            line += f", {drafting.accepted} accepted in {drafting.steps} steps"
        return f"{line}: {self.excerpt(reply)!r}" if reply.output_tokens > 1 else line
