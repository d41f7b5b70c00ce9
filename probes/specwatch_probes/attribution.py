"""Tells a probe's share of the counters from its users'."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from specwatch_probes.client.protocol import Reply
from specwatch_probes.drafting import Drafting, chunk_drafting, drafts_every_step, exact_drafting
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

    def drafting(self, chunks: int | None = None) -> Drafting | None:
        """Of the whole reply, or of its first `chunks`. None if nothing was drafted, or it cannot be told."""
        found = self.exact if chunks is None else None
        if found is None and self.k:
            # The first chunk is the prefill, and the length limit may have cut the last.
            found = chunk_drafting(self.reply.chunks[:-1][1:chunks], self.everyone, self.k)
        return found if found and found.steps else None


def is_counted(replies: Sequence[Reply], gained: Counters, totals: Counters) -> bool:
    """The counters can trail the reply. One that a fork lacks stays at 0, and is not waited for."""
    finished = gained.requests >= len(replies) or not totals.requests
    generated = gained.generated >= sum(reply.output_tokens for reply in replies) or not totals.generated
    return (
        finished
        and generated
        and bool(gained.requests or gained.generated or gained.queries or gained.drafts)
    )


def attribute(replies: Sequence[Reply], before: Scrape, after: Scrape, engine: str | None) -> list[Sent]:
    gained = after.counters(engine).minus(before.counters(engine))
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
        )
        for reply in replies
    ]


def _hit(reply: Reply, gained: Counters, scrape: Scrape) -> Hit:
    # A connector's hits are mixed into the reported figure.
    if reply.cached_tokens is not None and not scrape.has_connector:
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
        if drafting is None and sent.k and drafts_every_step(gained):
            drafting = chunk_drafting(reply.chunks[1:], gained, sent.k)
        own = Counters(
            queries=reply.prompt_tokens,
            hits=hit,
            prompt_tokens=reply.prompt_tokens,
            cached_tokens=hit,
            generated=reply.output_tokens,
            first_tokens=1,
            requests=1,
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
