"""The whole comparison of two reports, which `compare` and `check --baseline` share."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from specwatch.checks.comparison import ALL_PROMPTS, compare_probes, same_model
from specwatch.checks.evidence import Evidence
from specwatch.checks.profiles import LOWER_IS_BETTER, capacity_figure, profile_figures, refuse_other_work
from specwatch.checks.reasoning.track import Track
from specwatch.checks.requirements import Bound
from specwatch.model.comparison import Comparison, Difference, Figure
from specwatch.model.profile import Profile
from specwatch.model.report import Report, Server
from specwatch.model.settings import Thresholds
from specwatch_probes.errors import InputError


def with_comparison(report: Report, evidence: Evidence, bounds: Sequence[Bound] = ()) -> Report:
    """It takes many times as long as the rest of a report, so it is added only where it is shown."""
    if evidence.baseline is None:
        return report
    return replace(report, comparison=compare_reports(evidence.baseline, report, bounds, evidence.track))


def compare_reports(
    before: Report, after: Report, bounds: Sequence[Bound] = (), track: Track | None = None
) -> Comparison:
    probes = compare_probes(before, after, track.thresholds if track else Thresholds(), track)
    figures = [capacity_figure(before.measured.kv_capacity_tokens, after.measured.kv_capacity_tokens)]
    doubts = []
    if before.profile and after.profile:
        methods = {before.server.method, after.server.method} - {None}
        same_drafter = before.server.k == after.server.k and len(methods) < 2
        figures += profile_figures(before.profile, after.profile, same_drafter=same_drafter)
        if before.profile.beside_users or after.profile.beside_users:
            doubts.append("speeds were measured beside users, whose load is not known")
            figures[1:] = [replace(each, change="not comparable", interval=None) for each in figures[1:]]
        elif before.profile.prompt_tokens != after.profile.prompt_tokens:
            doubts.append("prefill and ttft were measured with prompts of different lengths")
    figures = [figure for figure in figures if figure.before or figure.after]
    requirements = [bound.judge(figures) for bound in bounds]
    unbounded = [each for each in figures if not any(bound.replaces_default(each) for bound in bounds)]
    waived = {result.id for result in after.checks if result.waived}
    return replace(
        probes,
        figures=figures + probes.figures,
        differences=list(_differences(before, after)),
        requirements=requirements,
        losses=[
            *(check for check in probes.worse if check not in waived),
            # With no track, no check has judged the fixed prompts of these two.
            *(
                each.name
                for each in probes.figures
                if not track and each.change == "worse" and each.name == ALL_PROMPTS
            ),
            *(each.name for each in unbounded if each.change == "worse"),
            *(f"{each.text} is not met" for each in requirements if each.state == "unmet"),
        ],
        doubts=[
            *doubts,
            *(each.name for each in unbounded if _may_be_lost(each)),
            *(each.text for each in requirements if each.state == "undecided"),
        ],
        notes=list(_notes(before.profile, after.profile)),
    )


def refuse_other_model(before: Server, after: Server, what: str) -> None:
    if not same_model(before, after):
        names = (
            (before.model, after.model) if before.model != after.model else (before.weights, after.weights)
        )
        raise InputError(f"{what} of a different model: {names[0]} then, and {names[1]} now")


def profile_of(report: Report, name: str) -> Profile:
    if report.profile is None:
        raise InputError(
            f"{name} has no speed profile: save one with `check URL --concurrency 1,8,32 --save FILE`"
        )
    return report.profile


def refuse_unlike(before: Report, after: Report, names: tuple[str, str]) -> None:
    """Unless both have a profile, of the same model doing the same work."""
    refuse_other_model(before.server, after.server, f"{names[1]} is")
    was, now = profile_of(before, names[0]), profile_of(after, names[1])
    refuse_other_work(was, now.prompts.values(), now.output_tokens, now.concurrency)


def _may_be_lost(figure: Figure) -> bool:
    """A figure that is too noisy to tell better from the same is still no loss."""
    if figure.change != "too noisy":
        return False
    if figure.interval is None or figure.margin is None:
        return True
    low, high = figure.interval
    return (1 + high if figure.kind in LOWER_IS_BETTER else 1 / (1 + low)) >= 1 + figure.margin


def _differences(before: Report, after: Report) -> Iterator[Difference]:
    was, now = _facts(before), _facts(after)
    for name in was:
        if None not in (was[name], now[name]) and was[name] != now[name]:
            yield Difference(name, str(was[name]), str(now[name]))


def _facts(report: Report) -> dict[str, object]:
    """None for what is not known."""
    server, measured = report.server, report.measured
    plain = server.speculates is False
    return {
        "vLLM version": server.version,
        "k": 0 if plain else server.k,
        "method": "none" if plain else server.method,
        "drafter": server.drafter,
        "quantization": server.quantization,
        "KV cache dtype": server.kv_cache_dtype,
        "attention backend": server.attention_backend,
        "CUDA graphs": server.graph_mode,
        "engines": server.engines,
        "prefix caching": {True: "on", False: "off", None: None}[server.prefix_caching],
        "reported block": measured.reported_block_size,
        "attention block": measured.attention_block_size,
        "scheduler block": measured.scheduler_block_size,
        "hit alignment": measured.hit_alignment,
        "KV capacity, tokens": measured.kv_capacity_tokens and f"{measured.kv_capacity_tokens:,}",
    }


def _notes(before: Profile | None, after: Profile | None) -> Iterator[str]:
    if before and (left_out := set(before.concurrency) - set(after.concurrency if after else ())):
        loads = ",".join(map(str, sorted(left_out)))
        yield f"The earlier report also has speeds at --concurrency {loads}, which were not measured now."
    if after and not before:
        yield "The earlier report has no speed profile to compare with."
    if before and after and not (before.settled and after.settled):
        yield "A profile ran out of time before its intervals were narrow; --load-seconds allows more."
