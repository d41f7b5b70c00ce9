"""Load: many streams at once, for a speed profile. It is sent only when it is asked for by name."""

import asyncio
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import count, pairwise
from math import ceil
from statistics import median
from typing import Any, NamedTuple

from specwatch_probes.client.protocol import Reply, Request
from specwatch_probes.errors import AsleepError, BusyError, ServerError, SpecwatchError
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.prober import COUNTER_POLL_SECONDS, Prober
from specwatch_probes.prompts.fixed import FixedPrompt
from specwatch_probes.prompts.noise import SENDS_TO_HIT

# A server is taken to have no users if none shows in this time.
WATCH_SECONDS = 3.0
WARM_SENDS = 3
STEPS_PER_RUNG, LEAST_STEPS_TIMED = 8, 4
_HAS_USERS = "the server has users, whom load would slow down; --risky sends it anyway"

Start = Callable[[Coroutine[Any, Any, Any]], asyncio.Task[Any]]


class FirstTokens(NamedTuple):
    cold: float
    warm: float


@dataclass(slots=True)
class Loader:
    """Sends runs of load. After each, it holds the counters against what it sent."""

    prober: Prober
    may_disturb_users: bool
    met_users: bool = False
    # What the counters gained in the latest run.
    gained: Counters = field(default_factory=Counters)
    _at_first: Counters | None = None
    _requests_sent: int = 0

    async def watch_for_users(self, seconds: float = WATCH_SECONDS) -> None:
        before = await self.prober.observer.scrape()
        await asyncio.sleep(seconds)
        after = await self.prober.observer.scrape()
        if _is_busy(before) or _is_busy(after) or after.counters() != before.counters():
            self._meet_users()

    async def decode(
        self, prompts: Sequence[FixedPrompt], streams: int, max_tokens: int, seed: int
    ) -> list[Reply]:
        """Replies to the prompts in turn, each equally often, all written while so many streams ran."""
        wanted = len(prompts) * ceil(streams / len(prompts))
        requests = enumerate(_requests(prompts, max_tokens, seed))
        replies: dict[int, Reply] = {}
        done = asyncio.Event()

        async def stream(lead_in: Request | None) -> None:
            if lead_in:
                await self._send(lead_in)
            while len(replies) < wanted:
                number, request = next(requests)
                reply = await self._send(request)
                if number < wanted:
                    replies[number] = reply
            done.set()

        async with self._run() as start:
            for lead_in in _lead_ins(prompts, streams, max_tokens) if streams > 1 else [None]:
                start(stream(lead_in))
            await done.wait()
        return [replies[number] for number in range(wanted)]

    async def first_tokens(
        self, prompt: Sequence[int], prompts: Sequence[FixedPrompt], streams: int, max_tokens: int
    ) -> FirstTokens:
        """Seconds until a new prompt is answered, and then its repeats, as one of so many streams."""
        requests = _requests(prompts, max_tokens, 0)
        under_way = asyncio.Event()

        async def stream(lead_in: Request) -> None:
            await self._send(lead_in)
            under_way.set()
            while True:
                await self._send(next(requests))

        request = Request(prompt, salt=self.prober.fresh_salt())
        async with self._run() as start:
            for lead_in in _lead_ins(prompts, streams - 1, max_tokens, shortest=8):
                start(stream(lead_in))
            if streams > 1:
                await under_way.wait()
            seconds = [(await self._send(request)).seconds for _ in range(SENDS_TO_HIT - 1 + WARM_SENDS)]
        return FirstTokens(seconds[0], median(seconds[-WARM_SENDS:]))

    async def step_seconds(self, sizes: Collection[int], *, chat: bool) -> dict[int, float]:
        """The time of a step by its number of streams, on a server that does not speculate.

        All streams begin at once and end in groups, so that the batch walks down through `sizes`.
        """
        clock = asyncio.get_running_loop().time
        rungs = sorted(sizes)

        async def stream(number: int) -> list[tuple[float, int]]:
            # Counting is short to ask for, and no model tires of it.
            prompt = FixedPrompt("", ", ".join(str(number % 7 + step) for step in range(3)) + ",")
            prompt = prompt.as_chat() if chat else prompt
            tokens = STEPS_PER_RUNG * (1 + len(rungs) - bisect_left(rungs, number))
            began = clock()
            reply = await self._send(Request(prompt.prompt, prompt.messages, tokens))
            return [(began + chunk.seconds, chunk.tokens or 1) for chunk in reply.chunks]

        async with self._run() as start:
            streams = await _all([start(stream(number + 1)) for number in range(rungs[-1])])
        return _steps_by_batch([chunks for chunks in streams if chunks])

    async def _send(self, request: Request) -> Reply:
        prober = self.prober
        prober.cost.requests += 1
        self._requests_sent += 1
        request = request if request.salt else replace(request, salt=prober.fresh_salt())
        reply = await prober.observer.client.generate(prober.model.name, request, None)
        prober.cost.computed_prompt_tokens += reply.prompt_tokens - (reply.cached_tokens or 0)
        prober.cost.output_tokens += reply.output_tokens
        return reply

    @asynccontextmanager
    async def _run(self) -> AsyncIterator[Start]:
        """Gives a way to start streams. Those that still run at the end are cut off."""
        prober, clock = self.prober, asyncio.get_running_loop().time
        began, earlier = clock(), prober.cost.output_tokens
        tasks: list[asyncio.Task[Any]] = []

        def start(stream: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
            tasks.append(group.create_task(stream))
            return tasks[-1]

        try:
            before = await prober.observer.scrape(hold=True)
            if not before.awake:
                raise AsleepError("the engine is asleep, and a request could crash it")
            prober.in_flight = True
            async with asyncio.TaskGroup() as group:
                yield start
                for task in tasks:
                    task.cancel()
            after = await self._wait_until_counted(before, prober.cost.output_tokens - earlier)
            prober.in_flight = False
            # Streams that were cut off cannot be subtracted, so nothing in this window counts as users'.
            prober.observer.release(after, lambda _rank, _gained: Counters())
        except ExceptionGroup as failures:
            if isinstance(failures.exceptions[0], SpecwatchError):
                raise failures.exceptions[0] from None
            raise
        finally:
            prober.observer.abandon()
            prober.cost.seconds += clock() - began
        # Over all runs, since a stream that was cut off can be counted late.
        self._at_first = self._at_first or before.counters()
        everyone = after.counters().minus(self._at_first)
        if max(everyone.requests, everyone.first_tokens) > self._requests_sent:
            self._meet_users()

    async def _wait_until_counted(self, before: Scrape, output_tokens: int) -> Scrape:
        for pause in COUNTER_POLL_SECONDS:
            await asyncio.sleep(pause)
            after = await self.prober.observer.scrape()
            self.gained = after.counters().minus(before.counters())
            if self.gained.fell or (after.started, after.model) != (before.started, before.model):
                raise ServerError("vLLM restarted under the load, or several replicas share its URL")
            counted = after.v0 or self.gained.generated >= output_tokens or not after.counters().generated
            # The gauges may stay as the last step left them, so they only shorten the wait.
            if counted and (self.met_users or not _is_busy(after)):
                break
        if not counted:
            raise ServerError("/metrics did not count all the load: give the URL of one vLLM server")
        return after

    def _meet_users(self) -> None:
        self.met_users = True
        if not self.may_disturb_users:
            raise BusyError(_HAS_USERS)


def _is_busy(scrape: Scrape) -> bool:
    return any(engine.running or engine.waiting for engine in scrape.engines.values())


async def _all(tasks: Sequence[Awaitable[Any]]) -> list[Any]:
    return [await task for task in tasks]


def _requests(prompts: Sequence[FixedPrompt], max_tokens: int, seed: int) -> Iterator[Request]:
    for number in count():
        each = prompts[number % len(prompts)]
        own_seed = (seed << 16) + number if each.temperature else None
        yield Request(each.prompt, each.messages, max_tokens, each.temperature, own_seed)


def _lead_ins(
    prompts: Sequence[FixedPrompt], streams: int, max_tokens: int, shortest: int = 2
) -> list[Request]:
    """Requests of rising length, so that streams are out of step, as users' are, and do not come in waves."""
    requests = zip(range(streams), _requests(prompts, max_tokens, 0), strict=False)
    return [replace(each, max_tokens=shortest + number * max_tokens // streams) for number, each in requests]


def _steps_by_batch(streams: Sequence[Sequence[tuple[float, int]]]) -> dict[int, float]:
    """The batch is counted from when chunks came, so a stream that queued or ended early does no harm."""
    firsts, lasts = (sorted(chunks[at][0] for chunks in streams) for at in (0, -1))
    gaps: dict[int, list[float]] = defaultdict(list)
    longest = max(streams, key=len) if streams else ()
    for (began, _), (ended, tokens) in pairwise(longest):
        middle = (began + ended) / 2
        gaps[bisect_right(firsts, middle) - bisect_left(lasts, middle)].append((ended - began) / tokens)
    timed = {size: median(each) for size, each in sorted(gaps.items()) if len(each) >= LEAST_STEPS_TIMED}
    return {size: seconds for size, seconds in timed.items() if size > 0 and seconds > 0}
