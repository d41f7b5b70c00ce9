"""Before and after, figure by figure. A difference within the noise is no difference."""

from dataclasses import replace
from math import sqrt
from pathlib import PurePosixPath

from specwatch.checks.reasoning.change import accept_changes, speed_changes
from specwatch.model.report import PREDICTABLE, Comparison, Figure, Report, Server

DEVIATIONS = 3.0
LEAST_ACCEPT_CHANGE = 0.06
LEAST_SPEED_CHANGE = 0.15


def same_model(one: Server, other: Server) -> bool:
    pairs = [(one.weights, other.weights), (one.model, other.model)]
    if bool(one.engines) != bool(other.engines):
        # A log names the weights, and never the served name.
        pairs.pop()
    return all(_same_name(a, b) for a, b in pairs if a and b)


def _same_name(one: str, other: str) -> bool:
    # The same weights can move to another folder.
    is_path = one.startswith(("/", ".")) or other.startswith(("/", "."))
    return one == other or (is_path and PurePosixPath(one).name == PurePosixPath(other).name)


def with_comparison(report: Report, baseline: Report | None) -> Report:
    """It takes many times as long as the rest of a report, so it is added only where it is shown."""
    return replace(report, comparison=_compare(baseline, report)) if baseline else report


def _compare(before: Report, after: Report) -> Comparison:
    was, now = before.measured, after.measured
    predictable = _predictable(before, after)
    lost = _exact("tokens lost per request", was.tokens_lost_per_request, now.tokens_lost_per_request)
    figures = [
        predictable,
        *_fixed_prompts(before, after),
        _speed(before, after),
        _exact("hit alignment", was.hit_alignment, now.hit_alignment),
        lost,
        _exact("scheduler block", was.scheduler_block_size, now.scheduler_block_size),
        _exact("attention block", was.attention_block_size, now.attention_block_size),
        Figure("users' accept length", was.accept_length, now.accept_length, "not comparable"),
        Figure("users' hit rate", was.hit_rate, now.hit_rate, "not comparable"),
    ]
    found_before = {each.id for each in before.checks if each.is_finding}
    regressed_before = {each.id for each in before.checks if each.state == "regressed"}
    won_per_request, won_per_step = _gain(lost, -1), _gain(predictable, 1)
    return Comparison(
        figures=[figure for figure in figures if (figure.before, figure.after) != (None, None)],
        fixed=[each.id for each in after.checks if each.state == "ok" and each.id in found_before],
        worse=[
            each.id for each in after.checks if each.state == "regressed" and each.id not in regressed_before
        ],
        tokens_won_per_request=None if won_per_request is None else round(won_per_request),
        tokens_won_per_step=None if won_per_step is None else round(won_per_step, 2),
    )


def _gain(figure: Figure, direction: int) -> float | None:
    if figure.before is None or figure.after is None or figure.change == "not comparable":
        return None
    return 0 if figure.change == "same" else direction * (figure.after - figure.before)


def _judged(name: str, before: float | None, after: float | None, gain: float | None, noise: float) -> Figure:
    if gain is None:
        return Figure(name, before, after, "not comparable")
    return Figure(name, before, after, "same" if abs(gain) <= noise else "better" if gain > 0 else "worse")


def _exact(name: str, before: int | None, after: int | None) -> Figure:
    """For sizes, of which the smaller is the better."""
    return _judged(name, before, after, before - after if before and after else None, 0)


def _predictable(before: Report, after: Report) -> Figure:
    was, now = (report.measured.probe_accept_length.get(PREDICTABLE) for report in (before, after))
    k = after.server.k
    gain = now - was if was and now and k == before.server.k else None
    # It rests on as few as eight steps, one of which may accept nothing by chance.
    return _judged(f"accept length: {PREDICTABLE}", was, now, gain, (k or 0) * sqrt(1 / 8))


def _fixed_prompts(before: Report, after: Report) -> list[Figure]:
    changes = accept_changes(before.probes.rounds, after.probes.rounds)
    was, now = before.measured.probe_accept_length, after.measured.probe_accept_length
    figures = []
    for name in {**was, **now}.keys() - {PREDICTABLE}:
        change = changes.by_prompt.get(name) if changes else None
        noise = max(DEVIATIONS * change.noise, LEAST_ACCEPT_CHANGE) if change else 0
        figures.append(
            _judged(f"accept length: {name}", was.get(name), now.get(name), change and -change.loss, noise)
        )
    figures.sort(key=lambda figure: figure.name)
    if changes:
        overall = changes.overall
        noise = max(DEVIATIONS * overall.noise, LEAST_ACCEPT_CHANGE)
        figures.append(
            _judged("accept length: all fixed prompts", overall.before, overall.after, -overall.loss, noise)
        )
    return figures


def _speed(before: Report, after: Report) -> Figure:
    name = "tokens per second"
    changes = list(filter(None, speed_changes(before.probes.rounds, after.probes.rounds)))
    if not changes:
        return _judged(
            name, before.measured.probe_tokens_per_second, after.measured.probe_tokens_per_second, None, 0
        )
    # As in the slowdown check, the fastest of the latest rounds counts.
    best = min(changes[-3:], key=lambda change: change.loss)
    return _judged(
        name, best.before, best.after, -best.loss, max(DEVIATIONS * best.noise, LEAST_SPEED_CHANGE)
    )
