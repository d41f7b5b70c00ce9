"""The report as CSV: a row for each measurement and each change of verdict."""

import numpy as np
import pandas as pd

from specwatch.history.review import Review
from specwatch_probes.text import printable

COLUMNS = [
    *("time", "name", "value", "volume", "step_from", "step_to"),
    *("state", "summary", "started", "model", "version", "k"),
]


def as_csv(review: Review) -> str:
    verdicts = pd.DataFrame(
        [(at, _cell(each.id), _cell(each.state), _cell(each.summary)) for at, each, _ in review.judgements],
        columns=["at", "name", "state", "summary"],
    )
    frames = [_figure(review, figure) for figure in review.period.samples]
    rows = pd.concat([*frames, verdicts]).astype({"at": float}).sort_values("at", kind="stable")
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
        [(change.at, change.before, change.after) for change in (course.changes if course else ())],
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
