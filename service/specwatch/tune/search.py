"""Decides what to launch next, and when enough has been measured."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

from specwatch.checks.before_after import refuse_unlike
from specwatch.model.profile import LoadPlan, Profile
from specwatch.model.report import Report
from specwatch.tune.advice import (
    SCHEDULE,
    Config,
    Confirmation,
    K,
    Tuning,
    advise,
    configured,
    overall,
    takes_schedule,
)
from specwatch.tune.predict import Curves, Point, Trial, predict
from specwatch_probes.errors import InputError, ServerError

LARGE_K, MOST_LAUNCHES = 8, 6
PLAN = LoadPlan((1, 8, 32), seconds=90, least_repeats=3, first_tokens=False, private=True)
# A prediction that misses by the first puts its neighbours in doubt, and by the second the whole curve.
DOUBTFUL_MISS, WRONG_MISS = 0.05, 0.1
WORTH_A_LAUNCH = 1.025
# One pass drafts every position, or none is needed.
METHODS_AT_ONCE = ("dflash", "dspark", "ngram", "ngram_gpu", "suffix", "medusa")

SPOIL_DRAFTS = ("accept-collapse", "output-corruption")

# Starts vLLM with that speculative config or none, measures it, and stops it.
Launch = Callable[[Config | None, LoadPlan], Awaitable[Report]]


async def search(launch: Launch, config: Config, plan: LoadPlan, widest: int, most_launches: int) -> Tuning:
    loads = plan.concurrency
    # The launch that is most likely to fail goes first.
    wide = await launch(configured(config, dict.fromkeys(loads, widest)), plan)
    trials = _trials(wide, "the launch with a drafter")
    sizes = tuple(streams * (k + 1) for streams in loads for k in range(widest + 1))
    plain = await launch(None, replace(plan, batch_sizes=sizes))
    if plain.server.speculates:
        raise InputError(
            "vLLM speculates without the line's speculative config: is one in its --config file?"
        )
    refuse_unlike(plain, wide, ("the plain launch", "the launch with a drafter"))
    at_once = _drafts_at_once(wide, config)
    curves = predict(_profile(plain), trials, drafts_at_once=at_once)

    by_load, launches, notes = takes_schedule(wide.server), 2, []
    confirmations: list[Confirmation] = []
    while (ks := _worth_measuring(curves, confirmations, by_load=by_load)) and launches < most_launches:
        launches += 1
        tried = configured(config, ks) or {}
        try:
            new = _trials(await launch(tried, plan), "a later launch", ks)
        except ServerError as failure:
            if SCHEDULE not in tried:
                notes.append(f"The launch with k = {tried[K]} failed: {failure}")
                break
            notes.append(f"The launch with a k for each batch size failed, so one k is advised: {failure}")
            by_load = False
            continue
        # A build that knows no k for each batch size may take the setting, and ignore it.
        by_load = by_load and all(trial.k == ks[trial.load.concurrency] for trial in new)
        trials += new
        before, curves = curves, predict(_profile(plain), trials, drafts_at_once=at_once)
        confirmations += [
            Confirmation(streams, point.k, before[streams][point.k].speedup, point.speedup)
            for streams, curve in curves.items()
            for point in curve
            if point.measured and not before[streams][point.k].measured
        ]
    if ks:
        notes.append("The prediction is not confirmed: trust only the figures that were measured.")
    tuning = advise(wide.server, curves, config, by_load=by_load)
    return replace(
        tuning, launches=launches, confirmations=confirmations, settled=not ks, notes=notes + tuning.notes
    )


def from_saved(reports: Mapping[str, Report]) -> Tuning:
    """`reports` go by the names of their files."""
    plain = [name for name, report in reports.items() if not report.server.speculates]
    speculative = {name: report for name, report in reports.items() if report.server.speculates}
    if len(plain) != 1 or not speculative:
        raise InputError("give one report of a server without speculation, and one or more with it")
    for name, report in speculative.items():
        refuse_unlike(reports[plain[0]], report, (plain[0], name))
    if len({report.server.method for report in speculative.values()} - {None}) > 1:
        raise InputError("the reports are of different drafting methods: tune one at a time")
    trials = [trial for name, report in speculative.items() for trial in _trials(report, name)]
    wide = max(speculative.values(), key=lambda report: report.server.k or 0)
    config = {"method": wide.server.method} if wide.server.method else {}
    curves = predict(_profile(reports[plain[0]]), trials, drafts_at_once=_drafts_at_once(wide, config))
    tuning = advise(wide.server, curves, config, by_load=takes_schedule(wide.server))
    notes = ["Keep the other keys of your speculative config."] if tuning.speculative_config else []
    if not all(best.measured for best in tuning.best):
        notes.append("To confirm a prediction, save a profile with that k and give it as a further file.")
    if any(_profile(report).beside_users for report in reports.values()):
        notes.append("A profile was measured beside users, so its loads were higher than it states.")
        tuning = replace(tuning, settled=False)
    for name, report in reports.items():
        if faults := [each.id for each in report.checks if each.is_finding and each.id in SPOIL_DRAFTS]:
            notes.append(f"{name} has a finding of {', '.join(faults)}: mend that first, and tune again.")
            tuning = replace(tuning, settled=False)
    return replace(tuning, notes=tuning.notes + notes)


def _worth_measuring(
    curves: Curves, confirmations: Sequence[Confirmation], *, by_load: bool
) -> dict[int, int] | None:
    """The k for each load in the next launch, if one is needed."""
    rivals = {streams: rival for streams, curve in curves.items() if (rival := _best_predicted(curve))}
    misses = {each.concurrency: each.miss for each in confirmations}
    doubted = [
        streams
        for streams in rivals
        if (miss := misses.get(streams, 0.0)) > WRONG_MISS
        or (miss > DOUBTFUL_MISS and _may_win(curves[streams], miss))
    ]
    if by_load:
        if rivals and (doubted or not confirmations or any(map(_may_win, curves.values()))):
            return {streams: (rivals.get(streams) or curve[-1]).k for streams, curve in curves.items()}
        return None
    rival = _best_predicted(mean := overall(curves))
    if rival and (not confirmations or _may_win(mean)):
        return dict.fromkeys(curves, rival.k)
    return dict.fromkeys(curves, rivals[max(doubted, key=misses.__getitem__)].k) if doubted else None


def _best_predicted(curve: Sequence[Point]) -> Point | None:
    return max(
        (point for point in curve if not point.measured), key=lambda point: point.speedup, default=None
    )


def _may_win(curve: Sequence[Point], doubt: float = 0.0) -> bool:
    rival, best = _best_predicted(curve), max(point.speedup for point in curve if point.measured)
    return rival is not None and rival.speedup * (1 + doubt) > best * WORTH_A_LAUNCH


def _trials(report: Report, name: str, ks: Mapping[int, int] | None = None) -> list[Trial]:
    largest, trials = report.server.k, []
    if not largest:
        raise InputError(f"{name} exports no counters of drafts by position, so its k is not known")
    for load in _profile(report).loads:
        if load.drafts is None:
            raise InputError(f"{name} streams several steps in a chunk: start vLLM without --stream-interval")
        if load.accept:
            k = load.drafts.k or (ks[load.concurrency] if ks else largest)
            trials.append(Trial(min(k, largest), load, load.drafts))
    if not trials:
        raise InputError(
            f"{name} drafted nothing on these prompts: give prompts like your users' in --prompts"
        )
    return trials


def _profile(report: Report) -> Profile:
    assert report.profile
    return report.profile


def _drafts_at_once(report: Report, config: Config) -> bool | None:
    if config.get("parallel_drafting"):
        return True
    method = report.server.method or config.get("method")
    return method in METHODS_AT_ONCE if method else None
