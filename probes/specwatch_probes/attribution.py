"""Tells a probe's share of the counters from its users'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from specwatch_probes.client.protocol import Reply
from specwatch_probes.drafting import (
    Drafting,
    chunk_drafting,
    drafts_every_step,
    exact_drafting,
    timed_drafting,
)
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.scrape import Scrape


class Hit(NamedTuple):
    """Bounds on the prompt tokens that came from the local cache. They meet when the figure is exact."""

    least: int
    most: int

    @property
    def hidden(self) -> bool:
        """Users' traffic has left it open whether there was any hit."""
        return self.least == 0 < self.most


@dataclass(frozen=True, slots=True)
class Sent:
    """One request's reply, with what the engine's counters gained while it ran."""

    reply: Reply
    everyone: Counters
    # Nothing but the probe ran.
    alone: bool
    # Other requests on the engine, before and after.
    others_running: tuple[int, int]
    hit: Hit
    k: int | None
    exact: Drafting | None
    # The stream joins steps, so a chunk's size says nothing.
    merges: bool = False
    # The engine's time for a step while this reply was written, where the counters show it.
    step_seconds: float | None = None

    def drafting(self, chunks: int | None = None) -> Drafting | None:
        """Of the whole reply, or of its first `chunks`. None if nothing was drafted, or it cannot be told."""
        if chunks is None and self.exact:
            return self.exact if self.exact.steps else None
        # The first chunk is the prefill, and the length limit may have cut the last.
        last = len(self.reply.chunks) - 1
        is_whole = chunks is None or chunks > last
        found = self.drafting_in(
            1, last if chunks is None else min(chunks, last), self.exact if is_whole else None
        )
        return found if found and found.steps else None

    def drafting_in(self, start: int, end: int, better_than_timed: Drafting | None = None) -> Drafting | None:
        """Of a range of chunks after the first."""
        if not (self.k and (part := self.reply.chunks[start:end])):
            return better_than_timed
        streamed = None if self.merges else chunk_drafting(part, self.everyone, self.k)
        if streamed or better_than_timed or not self.step_seconds:
            return streamed or better_than_timed
        steps = (part[-1].seconds - self.reply.chunks[start - 1].seconds) / self.step_seconds
        return timed_drafting(sum(chunk.tokens or 0 for chunk in part), steps, self.everyone, self.k)

    @property
    def steps(self) -> int:
        """With its prefill, as well as can be told."""
        if self.k and not self.merges:
            return max(len(self.reply.chunks), 1)
        drafting = self.drafting()
        return max(self.reply.output_tokens - (drafting.accepted if drafting else 0), 1)


def is_counted(replies: Sequence[Reply], gained: Counters, totals: Counters) -> bool:
    """The counters can trail the reply. One that a fork lacks stays at 0, and is not waited for."""
    finished = gained.requests >= len(replies) or not totals.requests
    generated = gained.generated >= sum(reply.output_tokens for reply in replies) or not totals.generated
    return (
        finished
        and generated
        and bool(gained.requests or gained.generated or gained.queries or gained.drafts)
    )


def attribute(
    replies: Sequence[Reply],
    before: Scrape,
    begun: Scrape | None,
    after: Scrape,
    engine: str | None,
    *,
    merges: bool,
) -> list[Sent]:
    """`begun` was read at the first token, if at all."""
    gained = after.counters(engine).minus(before.counters(engine))
    decoding = after.counters(engine).minus(begun.counters(engine)) if begun else Counters()
    alone = (
        gained.generated == sum(reply.output_tokens for reply in replies)
        and gained.queries <= sum(reply.prompt_tokens for reply in replies)
        and gained.requests <= len(replies)
    )
    own_counters = gained if alone and len(replies) == 1 else None
    return [
        Sent(
            reply=reply,
            everyone=gained,
            alone=alone,
            others_running=(before.running(engine), after.running(engine)),
            hit=_hit(reply, gained, after),
            k=after.k,
            exact=exact_drafting(reply, own_counters, after.k) if after.k else None,
            merges=merges,
            step_seconds=decoding.step_seconds
            or (gained.step_seconds if alone or _mostly_decoded(reply) else None),
        )
        for reply in replies
    ]


def _mostly_decoded(reply: Reply) -> bool:
    """Users' steps during a wait or a prefill are no measure of those that follow."""
    return bool(reply.chunks) and reply.chunks[0].seconds * 2 <= reply.seconds


def _hit(reply: Reply, gained: Counters, scrape: Scrape) -> Hit:
    # A connector's hits are mixed into the reported figure.
    if reply.cached_tokens is not None and not scrape.connector:
        return Hit(reply.cached_tokens, reply.cached_tokens)
    looked_up = reply.prompt_tokens
    if scrape.cache.counts_blocks:
        looked_up -= looked_up % (scrape.cache.block_size or 1)
    most = min(gained.hits, reply.prompt_tokens - 1)
    if gained.queries < looked_up:
        return Hit(0, reply.prompt_tokens - 1 if scrape.cache.prefix_caching is not False else 0)
    # This request cannot have missed more tokens than all requests together did.
    return Hit(min(max(looked_up - (gained.queries - gained.hits), 0), most), most)


def less_probe(gained: Counters, batch: Sequence[Sent], *, cold: bool) -> Counters:
    """What users did. A figure from which the probe cannot be subtracted is left out."""
    if batch[0].alone:
        return Counters()
    users = gained
    for sent in batch:
        reply, hit = sent.reply, 0 if cold else sent.hit.least
        drafting = sent.exact
        if drafting is None and sent.k and not sent.merges and drafts_every_step(gained):
            drafting = chunk_drafting(reply.chunks[1:], gained, sent.k)
        own = Counters(
            queries=reply.prompt_tokens,
            hits=hit,
            prompt_tokens=reply.prompt_tokens,
            cached_tokens=hit,
            generated=reply.output_tokens,
            first_tokens=1,
            requests=1,
            token_gap_seconds=(sent.steps - 1) * (gained.step_seconds or 0.0),
            token_gaps=sent.steps - 1,
        )
        if drafting:
            own = own._replace(
                drafts=drafting.steps,
                drafted=drafting.steps * gained.drafted // max(gained.drafts, 1),
                accepted=drafting.accepted,
                accepted_by_position=drafting.by_position,
            )
        users = users.minus(own)
        if sent.k and drafting is None and reply.output_tokens > 1:
            users = users.without_drafting()
        if not cold and sent.hit.least != sent.hit.most:
            users = users.without_caching()
    users = users.at_least_zero()
    return users if users.drafts or not batch[0].k else users.without_drafting()
