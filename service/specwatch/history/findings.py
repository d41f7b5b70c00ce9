"""What the checks said during a period, and how long each finding lasted."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from specwatch.history.server_history import ServerHistory
from specwatch.model.result import CheckId, Result


class Judgement(NamedTuple):
    at: float
    verdict: Result
    transcript: str


@dataclass(slots=True)
class Finding:
    verdict: Result
    transcript: Sequence[str]
    began: float | None = None
    ended: float | None = None


def read_judgements(history: ServerHistory, until: float) -> list[Judgement]:
    """Every change of verdict from the beginning, since a finding can be older than the period."""
    query = "SELECT at, verdict, transcript FROM verdicts WHERE server = ? AND at <= ? ORDER BY rowid"
    rows = history.database.read(query, history.server, until)
    return [Judgement(at, Result(**json.loads(verdict)), transcript) for at, verdict, transcript in rows]


def findings_since(judgements: Sequence[Judgement], since: float) -> list[Finding]:
    findings: list[Finding] = []
    standing: dict[CheckId, Finding] = {}
    for at, verdict, transcript in judgements:
        # Every restart makes a check unknown for a while, which clears nothing.
        if verdict.state == "unknown":
            continue
        earlier = standing.get(verdict.id)
        if earlier and (earlier.verdict.state, earlier.verdict.kind) == (verdict.state, verdict.kind):
            earlier.verdict, earlier.transcript = verdict, transcript.splitlines()
            continue
        if earlier:
            standing.pop(verdict.id).ended = at
        if verdict.is_finding:
            standing[verdict.id] = Finding(verdict, transcript.splitlines(), at)
            findings.append(standing[verdict.id])
    return [each for each in findings if each.ended is None or each.ended >= since]
