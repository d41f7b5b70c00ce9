"""How many draft tokens each step of one request accepted, from the best source that the server offers."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, pairwise, zip_longest
from math import ceil
from operator import mul

from specwatch_probes.client.protocol import Chunk, Reply
from specwatch_probes.metrics.counters import Counters


@dataclass(frozen=True, slots=True)
class Drafting:
    # Entry j counts the steps that accepted exactly j tokens, from 0 to k.
    histogram: tuple[int, ...]
    # Whether every step drafted k tokens. If not, a short step may have been a short draft.
    whole: bool = True

    @property
    def steps(self) -> int:
        return sum(self.histogram)

    @property
    def accepted(self) -> int:
        return sum(map(mul, count(), self.histogram))

    @property
    def accept_length(self) -> float:
        return 1 + self.accepted / self.steps

    @property
    def by_position(self) -> tuple[int, ...]:
        """Steps that accepted more than `position` tokens, as vLLM counts them."""
        return tuple(sum(self.histogram[position + 1 :]) for position in range(len(self.histogram) - 1))

    def trials(self, first_position: int = 0) -> tuple[int, int]:
        """Draft tokens accepted, and certain rejections, from that position on."""
        reached = self.histogram[first_position:]
        accepted = sum(map(mul, count(), reached))
        if self.whole:
            return accepted, sum(reached[:-1])
        return (accepted, reached[0]) if first_position == 0 else (0, 0)


def pooled(draftings: Sequence[Drafting]) -> Drafting | None:
    if len(draftings) < 2:
        return draftings[0] if draftings else None
    histogram = map(sum, zip_longest(*(each.histogram for each in draftings), fillvalue=0))
    return Drafting(tuple(histogram), all(each.whole for each in draftings))


def exact_drafting(reply: Reply, own_counters: Counters | None, k: int) -> Drafting | None:
    """From vLLM's figures for the request, or from the counters when nothing else moved them."""
    if reply.draft_stats:
        histogram, drafted = reply.draft_stats
    elif own_counters and own_counters.accepted_by_position:
        reached = (own_counters.drafts, *own_counters.accepted_by_position, 0)
        histogram = tuple(max(reached[j] - reached[j + 1], 0) for j in range(len(reached) - 1))
        drafted = own_counters.drafted
    else:
        return None
    histogram += (0,) * (k + 1 - len(histogram))
    return Drafting(histogram, _drafts_are_whole(drafted, sum(histogram), k))


def shows_single_steps(reply: Reply) -> bool:
    """With --stream-interval, only a reply's first and last chunks can be of one token."""
    return any(chunk.tokens in (1, None) for chunk in reply.chunks[1:-1])


def chunk_drafting(steps: Sequence[Chunk], everyone: Counters, k: int) -> Drafting | None:
    """From the sizes of the stream's chunks, if what the engine's counters gained meanwhile allows them."""
    sizes = [chunk.tokens for chunk in steps if chunk.tokens]
    merged = sum(size > k + 1 for size in sizes)
    # Chunks that often merge steps overstate so much that a dead drafter would pass.
    if len(sizes) < len(steps) or merged * 5 > len(sizes):
        return None
    histogram = [0] * (k + 1)
    for size in sizes:
        whole_steps, rest = divmod(size, k + 1)
        histogram[k] += whole_steps
        if rest:
            histogram[rest - 1] += 1
    found = _less_undrafted(histogram, everyone)
    # A busy API server joins two steps now and then.
    unaccounted = sum(
        max(own - most, 0) for own, most in zip(found.by_position, _most(everyone, k), strict=True)
    )
    return found if unaccounted * 10 <= len(sizes) else None


def timed_drafting(tokens: int, steps: float, everyone: Counters, k: int) -> Drafting | None:
    """For a stream that merges steps, whose number then comes from the clock.

    Each position is taken to be as likely as the last, as far as the counters allow.
    """
    # Fewer than can be: something on the way held the chunks back.
    if not tokens or steps * (k + 1) < 0.7 * tokens:
        return None
    most = _most(everyone, k)
    taken = min(max(round(steps), ceil(tokens / (k + 1))), tokens)
    while taken + sum(min(taken, each) for each in most) < tokens:
        taken += 1

    def reached(thousandths: int) -> list[int]:
        chances = ((thousandths / 1000) ** (position + 1) for position in range(k))
        return [min(round(taken * chance), each) for chance, each in zip(chances, most, strict=True)]

    fitting = reached(bisect_left(range(1000), tokens - taken, key=lambda each: sum(reached(each))))
    return _less_undrafted([max(a - b, 0) for a, b in pairwise((taken, *fitting, 0))], everyone)


def _most(everyone: Counters, k: int) -> list[int]:
    """How many steps of one request can have got past each position."""
    if len(everyone.accepted_by_position) == k:
        return list(everyone.accepted_by_position)
    return [everyone.accepted // (position + 1) for position in range(k)]


def _less_undrafted(histogram: list[int], everyone: Counters) -> Drafting:
    k, always_drafts = len(histogram) - 1, drafts_every_step(everyone)
    if not always_drafts:
        # A lone token is then no rejection unless more of them are ours than went undrafted. The counters
        # hide up to k undrafted steps for each reply that was cut at its length.
        histogram[0] = max(histogram[0] - everyone.undrafted_steps - k * everyone.requests, 0)
    return Drafting(
        tuple(histogram), always_drafts and _drafts_are_whole(everyone.drafted, everyone.drafts, k)
    )


def drafts_every_step(counters: Counters) -> bool:
    """False for n-gram on ordinary text, and for a server that stops speculating under load."""
    return counters.drafts > 0 and counters.undrafted_steps * 10 <= counters.drafts


def _drafts_are_whole(drafted: int, drafts: int, k: int) -> bool:
    # Grammars and the end of the context trim a few.
    return drafted >= 0.95 * k * drafts
