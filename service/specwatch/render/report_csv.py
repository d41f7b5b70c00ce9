"""The report as CSV: a row for each measurement, each change of a result and each outage."""

import numpy as np
import pandas as pd

from specwatch.history.review import Review
from specwatch.render.wording import outage_summary
from specwatch_probes.text import printable

COLUMNS = [
    *("time", "name", "value", "volume", "step_from", "step_to"),
    *("state", "summary", "started", "model", "version", "k"),
]


def as_csv(review: Review) -> str:
    told: list[tuple[float, str, str, str]]
    told = [(at, each.id, each.state, each.summary) for at, each, _ in review.judgements]
    told += [(each.began, "outage", each.kind, outage_summary(each)) for each in review.outages]
    results = pd.DataFrame(
        [(at, *map(_cell, texts)) for at, *texts in told], columns=["at", "name", "state", "summary"]
    )
    frames = [_figure(review, figure) for figure in review.period.samples]
    rows = pd.concat([*frames, results]).astype({"at": float}).sort_values("at", kind="stable")
    starts = pd.DataFrame(
        [(each.at, _cell(each.model), _cell(each.version), each.k) for each in review.period.starts],
        columns=["at", "model", "version", "k"],
    ).astype({"at": float, "k": "Int64"})
    rows = pd.merge_asof(rows, starts.assign(started=_times(starts)), on="at")
    rows = rows.assign(time=_times(rows)).reindex(columns=COLUMNS).astype({"volume": "Int64"})
    return rows.round(4).to_csv(index=False, lineterminator="\n")


def _figure(review: Review, figure: str) -> pd.DataFrame:
    course = review.courses.get(figure)
    steps = pd.DataFrame(
        [(step.at, step.before, step.after) for step in (course.steps if course else ())],
        columns=["at", "step_from", "step_to"],
        dtype=float,
    )
    samples = pd.DataFrame(review.period.samples[figure], columns=["at", "value", "volume"])
    return samples.assign(name=_cell(figure)).merge(steps, how="left", on="at")


def _times(frame: pd.DataFrame) -> list[str]:
    # pandas' own formatting would take longer than the rest of the report.
    seconds = frame["at"].to_numpy("int64").astype("datetime64[s]")
    times: list[str] = np.datetime_as_string(seconds, timezone="UTC").tolist()
    return times


def _cell(text: str | None) -> str:
    """A leading apostrophe keeps a spreadsheet from reading it as a formula."""
    line = printable(text or "")
    return f"'{line}" if line.lstrip().startswith(("=", "+", "-", "@")) else line
