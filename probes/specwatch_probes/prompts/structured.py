"""Predictable text under a JSON schema that allows one reply only, so that any other is vLLM's fault."""

import json
from bisect import bisect_right
from dataclasses import replace
from itertools import accumulate, pairwise

from specwatch_probes.attribution import Sent
from specwatch_probes.client.protocol import Reply, Request
from specwatch_probes.drafting import Drafting
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.continuation import Outcome
from specwatch_probes.prompts.predictable import Text, TextRun, output_tokens, prepare

# With a reasoning parser, a grammar applies only once the thinking has ended.
_THOUGHT = "<think>\n\n</think>\n\n"
# Words in which a drafter may still be put off by the opening quote.
_LEAD = 6
# The schema then breaks the pattern off after so many words, so that it refuses drafts at several positions.
_BREAKS = (1, 2, 1)


async def run_structured(prober: Prober, text: Text) -> list[TextRun]:
    """No run if the schema was not applied at all, as a reasoning parser or a proxy can cause."""
    # A stray quote disturbs counting least, but n-gram can draft only the word list.
    counting, words = Text("counting", text.chat), Text("words", text.chat)
    for preface in ("", _THOUGHT):
        if run := await _send(prober, counting, preface):
            if prober.scrape.speculates and run.kept_to_the_end and not run.drafting:
                run = await _send(prober, words, preface) or run
            return [run]
    return []


async def _send(prober: Prober, text: Text, preface: str) -> TextRun | None:
    prepared, tokens = prepare(prober, text, preface), output_tokens(prober)
    words = [f" {word}" for word in prepared.continuation.split()]
    # A number and its comma take about three tokens.
    ends = accumulate((0, _LEAD, tokens // (3 if text.pattern == "counting" else 1), *_BREAKS))
    lead, judged, *broken = ("".join(words[start:end]) for start, end in pairwise(ends))
    value = " |".join((lead + judged, *broken))
    schema = {"name": "sequence", "schema": {"type": "string", "enum": [value]}}
    request = replace(
        prepared.request,
        # Enough for one character a token.
        max_tokens=len(value) + 8,
        fields={"response_format": {"type": "json_schema", "json_schema": schema}},
    )
    if request.estimated_tokens > prober.longest_prompt(request.max_tokens):
        return None
    sent = await prober.send(request)
    reply = sent.reply
    if not (reply.failed or reply.text.lstrip().startswith('"')):
        return None
    sound = not reply.failed and reply.text.strip() == json.dumps(value)
    ends_at = list(accumulate(len(chunk.text) for chunk in reply.chunks))
    steps = slice(bisect_right(ends_at, len(lead)) + 1, bisect_right(ends_at, len(lead + judged)))
    drafting = _drafting(sent, steps) if sound else None
    if (
        drafting
        and _is_weak(drafting)
        and not await _is_drafted_freely(prober, prepared.request, reply, steps)
    ):
        drafting = None
    excerpt = prober.excerpt(reply) + (" (ended by an error)" if reply.failed else "")
    outcome: Outcome = "followed" if sound else "malformed"
    return TextRun(prepared.text, outcome, sound, drafting, excerpt, reply.prompt_tokens, None, sent.alone)


async def _is_drafted_freely(prober: Prober, request: Request, reply: Reply, steps: slice) -> bool:
    """The grammar is to blame only if the drafter gets the very same tokens right without it."""
    # The last token before these steps is left for the prefill to make.
    start, end = (sum(chunk.tokens or 0 for chunk in reply.chunks[:at]) for at in (steps.start, steps.stop))
    if request.messages or not reply.token_ids:
        written, wanted = (
            "".join(chunk.text for chunk in reply.chunks[at]) for at in (slice(steps.start), steps)
        )
        *turns, last = request.messages or [{}]
        turns += [{**last, "content": last["content"] + written}] if last else []
        free = await prober.send(Request("" if turns else f"{request.prompt}{written}", turns, end - start))
        is_same = free.reply.text == wanted
    else:
        prompt = await prober.tokenize(str(request.prompt)) + reply.token_ids[: start - 1]
        free = await prober.send(Request(prompt, max_tokens=end - start + 1))
        is_same = free.reply.token_ids == reply.token_ids[start - 1 : end]
    control = _drafting(free, slice(1, -1))
    return bool(control and is_same and not _is_weak(control))


def _drafting(sent: Sent, steps: slice) -> Drafting | None:
    """From the stream alone: vLLM does not count the drafts that a grammar refuses."""
    start, end, _ = steps.indices(len(sent.reply.chunks))
    # A step with no draft is what a grammar's fault looks like, so here it counts as a rejection.
    drafts = sent.everyone.drafts + sent.everyone.undrafted_steps
    everyone = sent.everyone._replace(drafts=drafts, drafted=drafts * (sent.k or 0))
    found = replace(sent, everyone=everyone).drafting_in(start, end)
    return found if found and found.steps else None


def _is_weak(drafting: Drafting) -> bool:
    accepted, rejected = drafting.trials()
    return accepted < 9 * rejected
