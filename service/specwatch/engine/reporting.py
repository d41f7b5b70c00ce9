"""Makes a report of the evidence and its results."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from specwatch.checks.advice import advice_for
from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.reuse_rules import rules_of
from specwatch.engine.probes.fixed import tokens_per_second
from specwatch.layout import prices
from specwatch.model.report import PREDICTABLE, Measured, Probes, Report, Server
from specwatch.model.result import Result
from specwatch.model.settings import ServerSettings
from specwatch_probes.drafting import Drafting, pooled
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prober import Cost
from specwatch_probes.prompts.fixed import FixedRound


def build_report(
    evidence: Evidence, results: list[Result], settings: ServerSettings, cost: Cost, now: float
) -> Report:
    return Report(
        created=now,
        server=describe_server(evidence, settings),
        measured=_measured(evidence),
        cost=replace(cost, seconds=round(cost.seconds, 3)),
        probes=Probes(evidence.followed_text, (evidence.reuses or [None])[-1], evidence.rounds),
        advice=advice_for(evidence, results),
        checks=results,
    )


def build_name(evidence: Evidence) -> str:
    """The version, model and settings, as far as a new process shows them at once and always alike."""
    model, cache, scrape = evidence.model, evidence.cache, evidence.scrape
    assert scrape
    settings = (
        scrape.k,
        len(scrape.engines),
        cache.block_size,
        cache.prefix_caching,
        cache.prefix_match_unit,
    )
    return repr((evidence.served_version, model and (model.root, model.max_length), *settings))


def describe_server(evidence: Evidence, settings: ServerSettings) -> Server:
    return replace(evidence.server, url=settings.endpoint.address.url if settings.endpoint else None)


def _measured(evidence: Evidence) -> Measured:
    window_seconds, users = evidence.traffic
    if (logged := evidence.log.drafting) and (not evidence.scrape or evidence.scrape.v0):
        users = Counters(drafts=logged.drafts, accepted_by_position=logged.by_position)
    predictable, grid = _predictable(evidence), evidence.grid
    draftings = {PREDICTABLE: predictable, **_fixed_draftings(evidence.rounds)}
    alignment = grid.alignment if grid else None
    rules = rules_of(evidence) if alignment else None
    return Measured(
        window_seconds=window_seconds,
        accept_length=evidence.accept_length,
        position_rates=users.position_rates,
        drafts=users.drafts or None,
        hit_rate=evidence.hit_rate,
        external_hit_rate=users.external_hit_rate if evidence.scrape and evidence.scrape.connector else None,
        probe_accept_length={name: each.accept_length for name, each in draftings.items() if each},
        probe_position_rates=[count / predictable.steps for count in predictable.by_position]
        if predictable
        else None,
        probe_tokens_per_second=_tokens_per_second(evidence.rounds),
        reported_block_size=evidence.cache.block_size
        or (None if evidence.scrape else evidence.attention_block),
        attention_block_size=evidence.attention_block,
        scheduler_block_size=evidence.log.scheduler_block_size,
        hit_alignment=alignment,
        tokens_lost_per_request=prices.tokens_lost(rules, None) if rules else None,
        shortest_prefix_tokens=prices.shortest_prefix(rules) if rules else None,
        # A hybrid's blocks do not tell how many tokens they hold.
        kv_capacity_tokens=evidence.stated_capacity if evidence.has_mamba else evidence.capacity_tokens,
        speedup=evidence.speed.against(evidence.baseline) if evidence.speculates else None,
    )


def _predictable(evidence: Evidence) -> Drafting | None:
    """The best text of the worst engine."""
    of_engines = []
    for engine in evidence.engines:
        runs = [run for attempt in evidence.measured("cold", engine) for run in attempt.runs]
        of_texts = (
            pooled(
                [
                    run.drafting
                    for run in runs
                    if run.text.form == text and run.outcome == "followed" and run.drafting
                ]
            )
            for text in dict.fromkeys(run.text.form for run in runs)
        )
        of_engines.append(max(filter(None, of_texts), key=lambda each: each.accept_length, default=None))
    return min(filter(None, of_engines), key=lambda each: each.accept_length, default=None)


def _fixed_draftings(rounds: Sequence[FixedRound]) -> dict[str, Drafting | None]:
    return {
        name: pooled([run.drafting for each in rounds if (run := each.get(name)) and run.drafting])
        for name in (rounds[-1] if rounds else ())
    }


def _tokens_per_second(rounds: Sequence[FixedRound]) -> float | None:
    speeds = list(filter(None, map(tokens_per_second, rounds)))
    return median(speeds) if speeds else None
