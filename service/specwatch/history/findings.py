"""What the checks said during a period, and how each finding began, changed and ended."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, fields
from math import inf
from typing import NamedTuple

from specwatch.history.server_history import ServerHistory
from specwatch.model.report import Report
from specwatch.model.result import CheckId, Result

_RESULT_FIELDS = {each.name for each in fields(Result)}


class Judgement(NamedTuple):
    at: float
    result: Result
    transcript: Sequence[str] = ()


@dataclass(slots=True)
class Finding:
    # One for each time that it was found anew, grew or shrank.
    stages: list[Judgement]
    # When its check first said something else than the last stage, if only `unknown`.
    seen_until: float = inf
    # The result that took its place.
    end: Judgement | None = None
    # The server during the last stage.
    snapshot: Report | None = None

    @property
    def began(self) -> float:
        return self.stages[0].at

    @property
    def result(self) -> Result:
        return self.stages[-1].result

    @property
    def cleared_at(self) -> float | None:
        return self.end.at if self.end and self.end.result.state == "ok" else None


def read_judgements(history: ServerHistory, until: float, *, since_finding: bool = False) -> list[Judgement]:
    """From the beginning, since a finding can be older than any period.

    `since_finding` leaves out what cannot bear on a finding, which is nearly everything.
    """
    query = "SELECT at, check_id, state, verdict, transcript FROM verdicts WHERE server = ? AND at <= ?"
    judgements, standing = [], set()
    for at, check, state, text, transcript in history.database.read(
        f"{query} ORDER BY rowid", history.server, until
    ):
        if state in ("regressed", "suspected"):
            standing.add(check)
        if check in standing or not since_finding:
            known = {key: value for key, value in json.loads(text).items() if key in _RESULT_FIELDS}
            judgements.append(Judgement(at, Result(**known), transcript.splitlines()))
        if state in ("ok", "skipped"):
            standing.discard(check)
    return judgements


def findings_since(judgements: Sequence[Judgement], since: float) -> list[Finding]:
    findings: list[Finding] = []
    standing: dict[CheckId, Finding] = {}
    for judgement in judgements:
        result = judgement.result
        if earlier := standing.get(result.id):
            earlier.seen_until = min(earlier.seen_until, judgement.at)
        # Every restart makes a check unknown for a while, which clears nothing.
        if result.state == "unknown":
            continue
        if earlier and result.is_finding and result.kind == earlier.result.kind:
            earlier.stages.append(judgement)
            earlier.seen_until = inf
            continue
        if earlier:
            standing.pop(result.id).end = judgement
        if result.is_finding:
            standing[result.id] = Finding([judgement])
            findings.append(standing[result.id])
    return [each for each in findings if each.end is None or each.end.at >= since]
