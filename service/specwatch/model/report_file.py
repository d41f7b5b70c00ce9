"""Saves a report, and reads one back as a baseline."""

import json
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from specwatch.model.profile import MOST_LOADS, MOST_STREAMS, Profile
from specwatch.model.report import SCHEMA, Report
from specwatch_probes.errors import InputError
from specwatch_probes.files import read_text
from specwatch_probes.metrics.page import MAX_POSITIONS


def save_report(report: Report, path: Path) -> None:
    write_whole(path, report.to_json() + "\n")


def write_whole(path: Path, text: str) -> None:
    """Whole or not at all, since the file it replaces may be the only baseline."""
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if path.exists() and not path.is_file():
            path.write_text(text, encoding="utf-8")
        else:
            draft.write_text(text, encoding="utf-8")
            draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def refuse_unwritable(path: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    """To be found out before minutes of work, and not after."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"cannot write {path}: it is a folder, or its folder does not exist")
    if path and path.is_file() and any(each and each.is_file() and path.samefile(each) for each in inputs):
        raise InputError(f"cannot write {path}: it is also an input")


def load_report(path: Path, what: str = "baseline") -> Report:
    return parse_report(read_text(path, what), f"the {what} {path}")


def parse_report(text: str, source: str) -> Report:
    from pydantic import ValidationError

    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not whole JSON ({error}); write one with `check --save`") from error
    schema = data.get("schema") if isinstance(data, dict) else None
    if schema != SCHEMA:
        newer = isinstance(schema, int) and schema > SCHEMA
        raise InputError(
            f"{source} is from a newer specwatch" if newer else f"{source} is not a specwatch report"
        )
    try:
        report = _validator()(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{source} has a bad {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    if not _is_sound(report):
        raise InputError(f"{source} holds figures that specwatch cannot have measured")
    return report


@cache
def _validator() -> Callable[[object], Report]:
    from pydantic import TypeAdapter

    return TypeAdapter(Report).validate_python


def _is_sound_profile(profile: Profile) -> bool:
    loads = profile.loads
    drafts = [load.drafts for load in loads if load.drafts]
    estimates = [
        *(
            each
            for load in loads
            for each in (load.decode, load.throughput, load.ttft_cold, load.ttft_warm, load.accept)
        ),
        *(each.tokens_per_step for each in drafts),
        profile.prefill,
    ]
    stretches = [each for of_load in drafts for each in of_load.stretches.values()]
    figures = [
        *(
            value
            for each in estimates
            if each
            for value in (each.value, *each.repeats, *(each.interval or ()))
        ),
        *(value for pair in profile.step_seconds.items() for value in pair),
        *(value for table in stretches for pair in table.items() for value in pair),
        *(each.k for each in drafts if each.k is not None),
        profile.output_tokens,
    ]
    return (
        0 < len(set(profile.concurrency)) == len(loads) <= MOST_LOADS
        and all(0 < streams <= MOST_STREAMS for streams in profile.concurrency)
        and all(each.repeats for each in estimates if each)
        and all(each.stretches and 0 <= each.undrafted_share <= 1 for each in drafts)
        and all(stretches)
        and all(1e-9 < value < 1e12 for value in figures)
    )


def _is_sound(report: Report) -> bool:
    def positive(*values: float | None) -> bool:
        return all(value is None or 0 < value < 1e12 for value in values)

    measured, reuse = report.measured, report.probes.reuse
    runs = [run for each in report.probes.rounds for run in each.values()]
    return (
        (report.profile is None or _is_sound_profile(report.profile))
        and positive(
            measured.kv_capacity_tokens,
            measured.hit_alignment,
            measured.accept_length,
            *measured.probe_accept_length.values(),
        )
        and 0 <= (report.server.k or 0) <= MAX_POSITIONS
        and 0 <= (measured.hit_rate or 0) <= 1
        and positive(reuse.prompt_tokens if reuse else None)
        and all(positive(run.seconds_per_token) and 0 < run.max_tokens <= 4096 for run in runs)
        and all(
            positive(run.drafting.steps) and min(run.drafting.histogram) >= 0 for run in runs if run.drafting
        )
    )
