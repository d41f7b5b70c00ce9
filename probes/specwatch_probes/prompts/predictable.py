"""The predictable-text probe: a live drafter gets nearly all of it right, under any condition."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate
from random import Random
from typing import Literal, NamedTuple

from specwatch_probes.attribution import Hit, Sent
from specwatch_probes.client.protocol import Request
from specwatch_probes.drafting import Drafting
from specwatch_probes.errors import BudgetSpentError
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.continuation import CORRUPT, Outcome, read_continuation
from specwatch_probes.prompts.patterns import PatternName, filler, make_pattern

Condition = Literal["cold", "sampled", "warm", "batched", "structured", "long-context", "long-lived"]

# Takes the sampling path, yet seldom leaves the pattern.
TEMPERATURE = 0.7
# Takes it too, and leaves nothing to chance.
STEADY_TEMPERATURE = 0.02
BATCH_SIZE = 8
# Room for a chat template, whose length is not known.
_TEMPLATE_TOKENS = 160


class Text(NamedTuple):
    pattern: PatternName
    # As the start of the assistant's turn, for a model that will not continue raw text.
    chat: bool = False
    # Which instance of the pattern. None draws a new one, so that a repeat is a new trial.
    variant: int | None = None

    @property
    def form(self) -> "Text":
        return Text(self.pattern, self.chat)


@dataclass(frozen=True, slots=True)
class TextRun:
    text: Text
    outcome: Outcome
    kept_to_the_end: bool
    # Of the part that kept to the pattern; of all of it when the reply was corrupt.
    drafting: Drafting | None
    excerpt: str
    prompt_tokens: int
    step_seconds: float | None
    # No user's request shared its steps.
    alone: bool
    # The target left the pattern even before this prompt was cached.
    bad_when_cold: bool = False


@dataclass(frozen=True, slots=True)
class Prepared:
    """A prompt that can be sent again."""

    text: Text
    request: Request
    continuation: str


async def run_cold(prober: Prober, text: Text) -> list[TextRun]:
    return [await _send(prober, prepare(prober, text))]


async def run_sampled(prober: Prober, text: Text) -> list[TextRun]:
    run = await _sample(prober, text, TEMPERATURE)
    if run.outcome == "loop":
        run = _unless_chance(run, [await _sample(prober, text.form, STEADY_TEMPERATURE)])
    return [run]


async def _sample(prober: Prober, text: Text, temperature: float) -> TextRun:
    prepared = prepare(prober, text)
    # No seed: a seeded request takes a path of its own through the sampler.
    return await _send(prober, replace(prepared, request=replace(prepared.request, temperature=temperature)))


async def run_batched(prober: Prober, text: Text) -> list[TextRun]:
    # Every other request differs, or reading a neighbour's cache would go unnoticed.
    batch = [prepare(prober, text.form if row % 2 == 0 else text) for row in range(BATCH_SIZE)]
    replies = await prober.send_together([prepared.request for prepared in batch])
    runs = [_read(prober, prepared, sent) for prepared, sent in zip(batch, replies, strict=True)]
    # The drafter is known to do well only on the instance that was asked for.
    return [
        _unless_chance(run, runs[::2]) if row % 2 else replace(run, drafting=None)
        for row, run in enumerate(runs)
    ]


async def run_long(prober: Prober, text: Text, wanted_tokens: int, least_tokens: int) -> list[TextRun]:
    longest = prober.longest_prompt(output_tokens(prober)) - 8
    # The rest of the budget is left for the short probes that confirm a failure.
    length = min(wanted_tokens, longest, prober.tokens_left * 4 // 5)
    if length < min(least_tokens, wanted_tokens, longest):
        raise BudgetSpentError("too few prompt tokens are left for a long prompt")
    padded = await _prepare_padded(prober, text, length - (_TEMPLATE_TOKENS if text.chat else 0))
    runs = [await _send(prober, padded)]
    # Corruption counts only when it repeats, and these repeats come cheaply from the cache.
    while runs[-1].outcome in CORRUPT and len(runs) < 3:
        other = await _with_another_instance(prober, padded)
        runs.append(replace(await _send(prober, other, expected_hit=length * 3 // 4), drafting=None))
    return [_unless_chance(run, runs[-1:]) for run in runs]


async def run_warm(prober: Prober, text: Text, hit_length: int) -> tuple[list[TextRun], Prepared | None]:
    """Puts the pattern just inside the part that will hit. Also returns the prompt, now cached."""
    if hit_length + _TEMPLATE_TOKENS * text.chat > prober.longest_prompt(output_tokens(prober)):
        return [], None
    prepared = await _prepare_padded(prober, text, hit_length)
    cold = await _send(prober, prepared)
    # A hybrid may keep a prompt's state only at its second send.
    await prober.send(replace(prepared.request, max_tokens=1))
    sent = await prober.send(prepared.request)
    if not sent.hit.most:
        return [], None
    # What goes wrong before the hit as well is down to the prompt's length, or to the model.
    warm = replace(_read(prober, prepared, sent), bad_when_cold=cold.outcome != "followed")
    accepted, rejected = cold.drafting.trials() if cold.drafting else (0, 0)
    return [replace(warm, drafting=None) if accepted < 3 * rejected else warm], prepared


async def replay(prober: Prober, prepared: Prepared, *, read: bool) -> tuple[TextRun | None, Hit]:
    """One that is not to be read asks for a single token, which is enough to keep it cached."""
    sent = await prober.send(prepared.request if read else replace(prepared.request, max_tokens=1))
    return _read(prober, prepared, sent) if read else None, sent.hit


def _unless_chance(run: TextRun, other_instances: list[TextRun]) -> TextRun:
    """A sound model can be unsure of one instance, and loop on it every time. A fault hits others too."""
    spared = 2 * sum(other.kept_to_the_end for other in other_instances) > len(other_instances)
    return replace(run, outcome="digressed", drafting=None) if run.outcome == "loop" and spared else run


async def _send(prober: Prober, prepared: Prepared, expected_hit: int = 0) -> TextRun:
    return _read(prober, prepared, await prober.send(prepared.request, expected_hit=expected_hit))


def output_tokens(prober: Prober) -> int:
    """Enough steps to reach every draft position several times, and to fill several merged chunks."""
    k = prober.scrape.k or 0
    # One more for the prefill, so that the length limit seldom cuts a healthy step.
    least = 100 if prober.observer.merges_steps else 40
    return 1 + (k + 1) * max(8, least // (k + 1)) if k else 24


def prepare(prober: Prober, text: Text, preface: str = "") -> Prepared:
    tokens = output_tokens(prober)
    if text.variant is None:
        text = text._replace(variant=prober.random.getrandbits(24))
    pattern = make_pattern(text.pattern, Random(text.variant), tokens)
    if text.chat:
        messages = (
            {"role": "user", "content": f"{preface}Write out the sequence and keep going. Add nothing else."},
            {"role": "assistant", "content": pattern.prompt},
        )
        return Prepared(text, Request(messages=messages, max_tokens=tokens), pattern.continuation)
    return Prepared(text, Request(preface + pattern.prompt, max_tokens=tokens), pattern.continuation)


async def _prepare_padded(prober: Prober, text: Text, length: int) -> Prepared:
    prose = filler(prober.random, length)
    if text.chat:
        share = length / len(await prober.tokenize(prose))
        prepared = prepare(prober, text, prose[: int(len(prose) * share)] + "\n\n")
        request = prepared.request
    else:
        prepared = prepare(prober, text, prose + "\n\n")
        tokens = await prober.tokenize(str(prepared.request.prompt))
        # Cut from the prose, keeping the model's start token.
        request = replace(prepared.request, prompt=tokens[:1] + tokens[1:][1 - length :])
    return replace(prepared, request=replace(request, salt=prober.fresh_salt()))


async def _with_another_instance(prober: Prober, padded: Prepared) -> Prepared:
    """After the same prose, and at the same length."""
    other, request = prepare(prober, padded.text.form, "\n\n"), padded.request
    if padded.text.chat:
        messages = (request.messages[0], other.request.messages[-1])
        return replace(other, request=replace(request, messages=messages))
    # Less the model's start token.
    ending = (await prober.tokenize(str(other.request.prompt)))[1:]
    assert isinstance(request.prompt, list)
    return replace(other, request=replace(request, prompt=request.prompt[: -len(ending)] + ending))


def _read(prober: Prober, prepared: Prepared, sent: Sent) -> TextRun:
    reply = sent.reply
    outcome, followed_chars = read_continuation(reply.text, prepared.continuation)
    # Tokens beyond the tokenizer's vocabulary have no text.
    if outcome == "digressed" and len(reply.text) * 2 < reply.output_tokens:
        outcome = "garbage"
    chunks = None
    if followed_chars is not None and outcome not in CORRUPT:
        chunks = bisect_right(list(accumulate(len(chunk.text) for chunk in reply.chunks)), followed_chars)
    drafting = sent.drafting(chunks) if outcome != "digressed" else None
    whole, excerpt = followed_chars is None, prober.excerpt(reply)
    return TextRun(
        prepared.text, outcome, whole, drafting, excerpt, reply.prompt_tokens, sent.step_seconds, sent.alone
    )
