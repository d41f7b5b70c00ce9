"""One server's part of the history."""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from specwatch.history.database import Database
from specwatch.model.as_json import as_json
from specwatch.model.report import Report, Server
from specwatch.model.report_file import parse_report
from specwatch.model.result import ProbeKind, ProbeRecord, Result
from specwatch_probes.errors import InputError
from specwatch_probes.metrics.counters import Counters

StateKey = Literal[
    "in_flight", "build", "track", "round_starts", "report", "last_started", "baseline_in_use", "pods"
]
Availability = Literal["up", "down", "asleep"]
_QUARANTINE = "quarantine:"


class StoredBaseline(NamedTuple):
    report: Report
    self_made: bool
    # The operator accepted a change, so that another takes its place.
    retired: bool = False


class ServerHistory:
    """Writes take effect at `commit`. Reads raise `InputError` when the file cannot be read."""

    def __init__(self, database: Database, server: str) -> None:
        self.database = database
        self.server = server

    def commit(self) -> None:
        self.database.commit()

    def erase(self) -> None:
        self.database.erase(self.server)

    def add_window(self, at: float, users: Counters) -> None:
        drafting = (users.drafts, users.drafted, users.accepted, json.dumps(users.accepted_by_position))
        caching = (users.prompt_tokens, users.cached_tokens, users.requests)
        self.database.add("windows", self.server, at, *drafting, *caching)

    def add_probe(self, at: float, record: ProbeRecord) -> None:
        cost = (record.cost.seconds, record.cost.computed_prompt_tokens, record.cost.output_tokens)
        transcript = "\n".join(record.transcript)
        self.database.add(
            "probes", self.server, at, record.kind, record.engine, *cost, record.error, transcript
        )
        for name, value in record.figures.items():
            self.database.add("figures", self.server, at, name, value)

    def add_verdict(self, at: float, verdict: Result, transcript: Sequence[str]) -> None:
        row = (at, verdict.id, verdict.state, as_json(verdict), "\n".join(transcript))
        self.database.add("verdicts", self.server, *row)

    def add_span(self, at: float, state: Availability, reason: str | None) -> None:
        self.database.add("spans", self.server, at, at, state, reason)

    def extend_span(self, began: float, until: float) -> None:
        self.database.write(
            "UPDATE spans SET until = ? WHERE server = ? AND at = ?", until, self.server, began
        )

    def add_snapshot(self, at: float, report: Report) -> None:
        self.database.add("snapshots", self.server, at, report.to_json(None))

    def add_start(self, at: float, started: float | None, server: Server) -> None:
        self.database.add("starts", self.server, at, started, server.model, server.version, server.k)

    def add_baseline(self, at: float, baseline: StoredBaseline) -> None:
        self.database.add(
            "baselines", self.server, at, baseline.self_made, False, baseline.report.to_json(None)
        )

    def baselines(self) -> list[StoredBaseline]:
        """The newest first."""
        rows = self.database.read(
            "SELECT report, self_made, retired FROM baselines WHERE server = ? ORDER BY rowid DESC",
            self.server,
        )
        return [
            StoredBaseline(parse_report(text, "a stored baseline"), bool(own), bool(old))
            for text, own, old in rows
        ]

    def baseline_in_use(self) -> StoredBaseline | None:
        created = self.recall("baseline_in_use")
        return next(
            (each for each in self.baselines() if each.report.created == created and not each.retired), None
        )

    def retire_baselines(self) -> None:
        self.database.write("UPDATE baselines SET retired = 1 WHERE server = ?", self.server)

    def quarantined(self) -> set[ProbeKind]:
        rows = self.database.read(
            "SELECT key FROM state WHERE server = ? AND key GLOB ?", self.server, f"{_QUARANTINE}*"
        )
        return {key.removeprefix(_QUARANTINE) for (key,) in rows}

    def quarantine(self, at: float, kind: ProbeKind) -> None:
        self._put(_QUARANTINE + kind, json.dumps(at))

    def lift_quarantine(self, kind: ProbeKind) -> None:
        self.database.write("DELETE FROM state WHERE server = ? AND key = ?", self.server, _QUARANTINE + kind)

    def remember(self, key: StateKey, value: object) -> None:
        self._put(key, as_json(value))

    def recall(self, key: StateKey) -> Any:
        rows = self.database.read("SELECT value FROM state WHERE server = ? AND key = ?", self.server, key)
        return json.loads(rows[0][0]) if rows else None

    def _put(self, key: str, value: str) -> None:
        self.database.write("INSERT OR REPLACE INTO state VALUES (?, ?, ?)", self.server, key, value)


def stored_servers(database: Database, name: str | None = None) -> list[ServerHistory]:
    """Every server that has a history, or the one with that name."""
    names = [server for (server,) in database.read("SELECT DISTINCT server FROM state ORDER BY server")]
    if name is not None and name not in names:
        raise InputError(f"the history has no such server; it has: {', '.join(names) or 'none'}")
    return [ServerHistory(database, each) for each in names if name in (None, each)]


def stored_server(database: Database, name: str | None) -> ServerHistory:
    """The one with that name, or the only one."""
    histories = stored_servers(database, name)
    if not histories:
        raise InputError(f"the history {database.path} is empty")
    if len(histories) > 1:
        raise InputError("name one server with --server: " + ", ".join(each.server for each in histories))
    return histories[0]
