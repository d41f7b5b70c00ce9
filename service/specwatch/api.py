"""specwatch for test suites. `check` and `compare` do what the commands of those names do."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path

from specwatch.checks.before_after import compare_reports, refuse_unlike
from specwatch.checks.requirements import parse_bound
from specwatch.config.overrides import ServerOptions
from specwatch.config.question import ask
from specwatch.engine.journal import Journal
from specwatch.engine.one_shot import inspect
from specwatch.model.comparison import Comparison
from specwatch.model.profile import LoadPlan
from specwatch.model.report import Report
from specwatch.model.report_file import load_report, save_report
from specwatch_probes.errors import ServerError, SpecwatchError

__all__ = ["Comparison", "Report", "SpecwatchError", "check", "compare"]

File = str | PathLike[str]
_USUAL = LoadPlan((1,))


def check(
    url: str,
    *,
    baseline: Report | File | None = None,
    only: Iterable[str] = (),
    skip: Iterable[str] = (),
    concurrency: int | Iterable[int] = (),
    output_tokens: int = _USUAL.output_tokens,
    load_seconds: float = _USUAL.seconds,
    require: Iterable[str] = (),
    prompts: File | None = None,
    log: File | None = None,
    config: File | None = None,
    key_file: File | None = None,
    long_context: int | None = None,
    probes: bool = True,
    risky: bool = False,
    wait: float = 0.0,
    save: File | None = None,
) -> Report:
    """Raises `SpecwatchError` for bad input, and for a server that gives nothing to judge."""
    options = ServerOptions(
        url=url,
        config=_path(config),
        log=_path(log),
        baseline=None if isinstance(baseline, Report) else _path(baseline),
        prompts=_path(prompts),
        key_file=_path(key_file),
        long_context=long_context,
        no_probes=not probes,
        risky=risky,
    )
    loads = (concurrency,) if isinstance(concurrency, int) else tuple(sorted(set(concurrency)))
    question = ask(
        options,
        only=_texts(only),
        skip=_texts(skip),
        require=_texts(require),
        load=LoadPlan(loads, output_tokens, seconds=load_seconds) if loads else None,
        save=_path(save),
        wait=wait,
        baseline=baseline if isinstance(baseline, Report) else None,
    )
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        outcome = None
    else:
        # An async test or a notebook, whose loop cannot be entered again.
        with ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(inspect, question, Journal()).result()
    outcome = outcome or inspect(question, Journal())
    if outcome.has_nothing:
        raise ServerError(outcome.failure)
    if save:
        save_report(outcome.report, Path(save))
    return outcome.report


def compare(before: Report | File, after: Report | File, *, require: Iterable[str] = ()) -> Comparison:
    """Both need a speed profile, of the same model and prompts. Raises `SpecwatchError` otherwise."""
    bounds = [parse_bound(text) for text in _texts(require)]
    (was, first), (now, second) = _report(before, "the earlier report"), _report(after, "the later report")
    refuse_unlike(was, now, (first, second))
    return compare_reports(was, now, bounds)


def _report(given: Report | File, name: str) -> tuple[Report, str]:
    return (given, name) if isinstance(given, Report) else (load_report(Path(given), "report"), str(given))


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _texts(given: Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)
