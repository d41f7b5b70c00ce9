"""Saves a report, and reads one back as a baseline."""

import json
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from specwatch.model.report import SCHEMA, Report
from specwatch_probes.errors import InputError
from specwatch_probes.files import read_text


def save_report(report: Report, path: Path) -> None:
    """Whole or not at all, since the file it replaces may be the only baseline."""
    text = report.to_json() + "\n"
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        if path.exists() and not path.is_file():
            path.write_text(text)
        else:
            draft.write_text(text)
            draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def load_report(path: Path) -> Report:
    return parse_report(read_text(path, "baseline"), f"the baseline {path}")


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


def _is_sound(report: Report) -> bool:
    def positive(*values: float | None) -> bool:
        return all(value is None or 0 < value < 1e12 for value in values)

    measured, reuse = report.measured, report.probes.reuse
    runs = [run for each in report.probes.rounds for run in each.values()]
    return (
        positive(measured.hit_alignment, measured.accept_length, *measured.probe_accept_length.values())
        and 0 <= (measured.hit_rate or 0) <= 1
        and positive(reuse.prompt_tokens if reuse else None)
        and all(positive(run.seconds_per_token) and 0 < run.max_tokens <= 4096 for run in runs)
        and all(
            positive(run.drafting.steps) and min(run.drafting.histogram) >= 0 for run in runs if run.drafting
        )
    )
