"""What one `check` is asked, from the command line or from Python. Bad input is refused before any probe."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from specwatch.checks.registry import CHECK_IDS
from specwatch.checks.requirements import parse_bound
from specwatch.config.overrides import ServerOptions
from specwatch.engine.one_shot import Question
from specwatch.model.profile import LoadPlan
from specwatch.model.report import Report
from specwatch.model.report_file import refuse_unwritable
from specwatch.model.result import CheckId
from specwatch.model.settings import ServerSettings
from specwatch_probes.errors import InputError


def ask(
    options: ServerOptions,
    *,
    metrics: Sequence[Path] = (),
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    require: Sequence[str] = (),
    load: LoadPlan | None = None,
    save: Path | None = None,
    wait: float = 0.0,
    baseline: Report | None = None,
) -> Question:
    named, left_out = _check_ids("--only", only), _check_ids("--skip", skip)
    settings = _one_server(options, metrics)
    if load and not (settings.endpoint and settings.probes):
        raise InputError("--concurrency sends load, so it needs a URL, and probes that are not turned off")
    if require and not (baseline or settings.baseline):
        raise InputError("--require bounds a change, so it needs a --baseline")
    # The baseline may be replaced, and no other input.
    refuse_unwritable(
        save, inputs=[*metrics, settings.log, options.config, options.prompts, options.key_file]
    )
    return Question(
        replace(settings, load=load),
        metrics=metrics,
        selected=[check for check in named or CHECK_IDS if check not in left_out],
        named=named,
        bounds=[parse_bound(text) for text in require],
        baseline=baseline,
        wait_seconds=wait,
        for_baseline=save is not None,
    )


def _check_ids(option: str, values: Sequence[str]) -> list[CheckId]:
    named = {name.strip() for value in values for name in value.split(",")} - {""}
    if unknown := named - set(CHECK_IDS):
        raise InputError(f"{option} names no check {min(unknown)}; the checks are {', '.join(CHECK_IDS)}")
    return [check for check in CHECK_IDS if check in named]


def _one_server(options: ServerOptions, metrics: Sequence[Path]) -> ServerSettings:
    inputs = [*metrics, options.log, options.baseline, options.config, options.prompts]
    if sum(str(path) == "-" for path in inputs) > 1:
        raise InputError("only one FILE can be standard input")
    if (url := options.url) and "://" not in url and url.lower().endswith((".json", ".log", ".txt", ".prom")):
        raise InputError(
            f"{url} is a file's name, and no URL: give a log with --log, saved metrics with --metrics, "
            "and two saved reports to `specwatch compare`"
        )
    settings, *others = options.load()
    if others:
        raise InputError("the config names several servers: give the URL of the one to check")
    if settings.endpoint and metrics:
        raise InputError("give either a URL or --metrics, since each is a source of the same counters")
    if not (settings.endpoint or metrics or settings.log):
        raise InputError("nothing to check: give a URL, --log or --metrics")
    return settings
