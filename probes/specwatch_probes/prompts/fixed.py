"""Fixed prompts: ordinary tasks whose accept length and speed can be held against a baseline."""

import json
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from specwatch_probes.attribution import Sent
from specwatch_probes.client.protocol import Chunk, Request
from specwatch_probes.drafting import Drafting
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.well_formed import parses

MOST_TOGETHER = 4
LEAST_TIMED_CHUNKS = 5


@dataclass(frozen=True, slots=True)
class FixedPrompt:
    name: str
    prompt: str = ""
    messages: tuple[Mapping[str, Any], ...] = ()
    temperature: float = 0.0
    # More of a real request's body.
    fields: Mapping[str, Any] = field(default_factory=dict)
    # For a reply that must end before it can be judged. Otherwise all prompts get the same.
    max_tokens: int | None = None

    @property
    def fingerprint(self) -> int:
        """Runs are comparable only while the prompt behind a name stays the same."""
        turns = [(message["role"], message.get("content")) for message in self.messages]
        rest = [each for each in (*self.messages, self.fields) if each.keys() - {"role", "content"}]
        plain = repr((self.prompt, turns, float(self.temperature)))
        return _checksum(plain + json.dumps(rest, sort_keys=True) if rest else plain)

    def request(self, max_tokens: int, seed: int) -> Request:
        return Request(
            self.prompt,
            self.messages,
            self.max_tokens or max_tokens,
            self.temperature,
            seed if self.temperature else None,
            fields=self.fields,
        )

    def as_chat(self) -> "FixedPrompt":
        """For a model that ends raw text at once."""
        turns = (
            {"role": "user", "content": "Write a long text."},
            {"role": "assistant", "content": self.prompt},
        )
        return self if self.messages else replace(self, prompt="", messages=turns)


# Each is a document already under way, so that a thinking model has nothing to think about.
# Changing a word of one makes saved baselines skip it.
BUILT_IN_PROMPTS = (
    FixedPrompt(
        "prose",
        "How Rivers Shape the Land\n\nThis long chapter follows a river from its source to the sea, and "
        "explains each stage in turn.\n\nA river begins high in the hills, where rain and melting snow",
    ),
    FixedPrompt(
        "code",
        '"""Sorting algorithms, each with a docstring and a test: merge, quick, heap and insertion sort."""'
        "\n\n\ndef merge_sort(items):\n",
    ),
    FixedPrompt(
        "structured",
        'Thirty countries as JSON:\n[\n  {"country": "France", "capital": "Paris", "continent": "Europe"},\n'
        '  {"country": "',
    ),
    FixedPrompt(
        "sampled-prose",
        "The Lighthouse Keeper\n\nChapter One\n\nThe storm had been building since noon, and by the time "
        "the keeper had climbed the last of the stairs,",
        temperature=0.8,
    ),
)


@dataclass(frozen=True, slots=True)
class FixedRun:
    fingerprint: int
    max_tokens: int
    text_checksum: int
    drafting: Drafting | None
    # Decoding only. None when it could not be timed under one load.
    seconds_per_token: float | None
    # Other requests that ran, and their prompt tokens computed per step of ours.
    others_decoding: float
    others_prefill: float
    # Whether its tool calls or its JSON were well formed. None if it held none, or was cut short.
    parses: bool | None = None


# One run of each prompt, by name.
FixedRound = dict[str, FixedRun]


async def run_fixed(
    prober: Prober, prompts: Sequence[FixedPrompt], max_tokens: int, seed: int, *, together: bool
) -> FixedRound:
    """One after another, an idle server repeats itself exactly. Together, they take a quarter of the time."""
    requests = [each.request(max_tokens, seed) for each in prompts]
    size = MOST_TOGETHER if together else 1
    runs: FixedRound = {}
    for start in range(0, len(requests), size):
        batch = await prober.send_together(requests[start : start + size])
        for prompt, sent in zip(prompts[start:], batch, strict=False):
            runs[prompt.name] = _read(prompt, max_tokens, sent, batch)
    return runs


def _read(prompt: FixedPrompt, max_tokens: int, sent: Sent, batch: Sequence[Sent]) -> FixedRun:
    reply = sent.reply
    # The stream is preferred since every server has it: the exact figures count one step more.
    drafting = sent.drafting(len(reply.chunks))
    if not (drafting and drafting.whole):
        # Beside other requests, short drafts may follow the load, and would read as a worse drafter.
        drafting = sent.drafting() if sent.exact and (sent.alone or sent.exact.whole) else None
    users = _users_load(batch)
    return FixedRun(
        fingerprint=prompt.fingerprint,
        max_tokens=max_tokens,
        text_checksum=_checksum(reply.text),
        drafting=drafting,
        seconds_per_token=_seconds_per_token(sent) if users.steady else None,
        others_decoding=users.decoding + len(batch) - 1,
        others_prefill=users.prefill,
        parses=parses(reply, prompt.fields) if reply.output_tokens < (prompt.max_tokens or 0) else None,
    )


class _Load(NamedTuple):
    """Users' running requests, and their prompt tokens computed per step, while a batch ran."""

    decoding: float
    prefill: float
    # False when many of them came or went meanwhile, so that its speed belongs to no one load.
    steady: bool


def _users_load(batch: Sequence[Sent]) -> _Load:
    first, everyone = batch[0], batch[0].everyone
    if first.alone:
        return _Load(0.0, 0.0, steady=True)
    own_steps = [sent.steps for sent in batch]
    decoded = everyone.generated - everyone.accepted - sum(own_steps)
    computed = (
        everyone.prompt_tokens - everyone.cached_tokens - sum(sent.reply.prompt_tokens for sent in batch)
    )
    # The counters span the longest reply.
    steps, (fewer, more) = max(own_steps), sorted(first.others_running)
    return _Load(max(decoded / steps, more, 0.1), max(computed / steps, 0.0), steady=fewer >= 0.75 * more - 2)


def _seconds_per_token(sent: Sent) -> float | None:
    """By our clock, unless a proxy held the chunks back. Then by the engine's."""
    streamed, step = streamed_seconds_per_token(sent.reply.chunks), sent.everyone.step_seconds
    if not step or sent.steps <= LEAST_TIMED_CHUNKS or (sent.k and sent.merges and not sent.drafting()):
        return streamed
    counted = step * (sent.steps - 1) / max(sent.reply.output_tokens - 1, 1)
    return streamed if streamed and streamed > 0.8 * counted else counted


def streamed_seconds_per_token(chunks: Sequence[Chunk]) -> float | None:
    if len(chunks) <= LEAST_TIMED_CHUNKS:
        return None
    # If this process stalls, the chunks that it missed are read late, and far faster than they were made. So
    # the clock stops before that backlog.
    end, last = chunks[-1].seconds, len(chunks) - 1
    hurried = (end - chunks[0].seconds) / len(chunks) / 4
    backlog = next(at for at, chunk in enumerate(chunks) if end - chunk.seconds <= hurried * (last - at))
    timed = chunks[:backlog]
    if len(timed) < LEAST_TIMED_CHUNKS:
        return None
    return (timed[-1].seconds - timed[0].seconds) / sum(chunk.tokens or 1 for chunk in timed[1:]) or None


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace"))
