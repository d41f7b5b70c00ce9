"""The risky probe: a partial hit whose remainder spans two prefill chunks. It crashes an unpatched V0."""

from dataclasses import dataclass

from specwatch_probes.client.protocol import Request
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.continuation import read_continuation
from specwatch_probes.prompts.patterns import filler, make_pattern

# The defaults of --max-num-batched-tokens under chunked prefill on V0.
SMALLEST_DEFAULT_CHUNK, LARGEST_DEFAULT_CHUNK = 512, 2048
_SHARED_TOKENS = 128
_OUTPUT_TOKENS = 16


@dataclass(frozen=True, slots=True)
class PartialHit:
    remainder_tokens: int
    # Whether the remainder surely needed a second chunk.
    spans_chunks: bool
    answered_as_cold: bool


async def run_partial_hit(prober: Prober, chunk_tokens: int | None) -> PartialHit:
    chunk = chunk_tokens or LARGEST_DEFAULT_CHUNK
    length = min(_SHARED_TOKENS + 2 * chunk + 64, prober.longest_prompt(_OUTPUT_TOKENS))
    pattern = make_pattern("counting", prober.random, _OUTPUT_TOKENS)
    tokens = await prober.tokenize(f"{filler(prober.random, length)}\n\n{pattern.prompt}")
    body = tokens[1:][2 - length :]
    # V0 has no salt, so the twins differ in one early token.
    first, second = prober.random.sample(sorted(set(body)), 2)
    cold_prompt, warm_prompt = [tokens[0], first, *body], [tokens[0], second, *body]

    cold = await prober.send(Request(cold_prompt, max_tokens=_OUTPUT_TOKENS))
    salt = prober.fresh_salt()
    await prober.send(Request(warm_prompt[: _SHARED_TOKENS + 3], salt=salt))
    warm = await prober.send(Request(warm_prompt, max_tokens=_OUTPUT_TOKENS, salt=salt))

    replies = [cold.reply.text, warm.reply.text]
    cold_outcome, warm_outcome = (read_continuation(text, pattern.continuation).outcome for text in replies)
    remainder = length - _SHARED_TOKENS
    return PartialHit(
        remainder_tokens=remainder,
        spans_chunks=remainder > (chunk_tokens or SMALLEST_DEFAULT_CHUNK),
        answered_as_cold=cold_outcome != "followed" or warm_outcome == "followed",
    )
