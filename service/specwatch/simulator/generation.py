"""One API request on its way through an engine."""

import asyncio
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from specwatch.simulator.counters import Counters
from specwatch.simulator.faults import Situation
from specwatch.simulator.language import Reply
from specwatch.simulator.request import Request


class Step(NamedTuple):
    """One forward pass. A request's first step is its prefill."""

    time: float
    end: int  # How many tokens of the reply exist after it.
    drafted: int
    accepted: int  # Counted before the end of the reply cuts it.
    merged: bool  # Its tokens are streamed with the next step's.


class Chunk(NamedTuple):
    time: float
    tokens: list[int]


@dataclass(eq=False, slots=True)
class Generation:
    request: Request
    engine: int
    sent_at: float
    # The rest is filled in by the engine, so a request that killed the server has none of it.
    situation: Situation = field(default=Situation(False, False, 0))
    reply: Reply = field(default_factory=lambda: Reply([], "prose"))
    cached_tokens: int = 0  # As the server counts them.
    computed_tokens: int = 0  # The prompt tokens that it truly computed.
    scheduled_at: float = 0.0
    lookup_counts_at: float | None = None
    steps: list[Step] = field(default_factory=list)  # While it runs, this includes the steps to come.
    steps_done: int = 0
    ended_at: float | None = None
    finish_reason: Literal["stop", "length", "abort", "died"] | None = None
    _alarm: asyncio.Future[None] | None = None

    @property
    def tokens(self) -> list[int]:
        return self.reply.tokens[: self.steps[self.steps_done - 1].end] if self.steps_done else []

    @property
    def chunks(self) -> list[Chunk]:
        """What a streaming client has received, and when."""
        chunks, start = [], 0
        for step in self.steps[: self.steps_done]:
            if not step.merged:
                chunks.append(Chunk(step.time, self.reply.tokens[start : step.end]))
                start = step.end
        return chunks

    def speculation(self, k: int) -> dict[str, object]:
        """vLLM's per-request figures, in their detailed form."""
        drafts = [step for step in self.steps[: self.steps_done] if step.drafted]
        accepted, drafted = [step.accepted for step in drafts], [step.drafted for step in drafts]
        return {
            "mean_acceptance_length": 1 + sum(accepted) / max(1, len(drafts)),
            "draft_acceptance_rate": sum(accepted) / max(1, sum(drafted)),
            "acceptance_histogram": [accepted.count(count) for count in range(k + 1)],
            "num_spec_steps": len(drafts),
            "num_accepted_draft_tokens": sum(accepted),
            "num_draft_tokens": sum(drafted),
            "num_spec_tokens": k,
            "per_step_accepted": accepted,
            "per_step_drafted": drafted,
        }

    def count(self, now: float, counters: Counters) -> None:
        """Adds to `counters` what has happened by `now` and is not yet counted."""
        if self.lookup_counts_at is not None and self.lookup_counts_at <= now:
            self.lookup_counts_at = None
            counters.cache_queries += len(self.request.prompt)
            counters.cache_hits += self.cached_tokens
        steps = self.steps
        while self.steps_done < len(steps) and (step := steps[self.steps_done]).time <= now:
            if self.steps_done:
                previous = steps[self.steps_done - 1]
                counters.decode_steps += 1
                counters.decode_seconds += step.time - previous.time
                counters.generation_tokens += step.end - previous.end
                counters.cut_tokens += previous.end + 1 + step.accepted - step.end
            else:
                counters.first_tokens += 1
                counters.generation_tokens += 1
                counters.prompt_tokens += len(self.request.prompt)
                counters.cached_prompt_tokens += self.cached_tokens
                counters.queue_seconds += self.scheduled_at - self.sent_at
                counters.first_token_seconds += step.time - self.sent_at
            if step.drafted:
                counters.drafts += 1
                counters.draft_tokens += step.drafted
                counters.accepted_tokens += step.accepted
                for position in range(step.accepted):
                    counters.accepted_per_position[position] += 1
            self.steps_done += 1

    async def sleep(self, seconds: float) -> None:
        """Like `asyncio.sleep`, but `wake` ends it early."""
        loop = asyncio.get_running_loop()
        self._alarm = alarm = loop.create_future()
        timer = loop.call_later(seconds, _ring, alarm)
        try:
            await alarm
        finally:
            timer.cancel()
            self._alarm = None

    def wake(self) -> None:
        if alarm := self._alarm:
            alarm.get_loop().call_soon_threadsafe(_ring, alarm)


def _ring(alarm: asyncio.Future[None]) -> None:
    if not alarm.done():
        alarm.set_result(None)
