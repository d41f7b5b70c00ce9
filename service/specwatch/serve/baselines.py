"""Which baseline a monitored server is held against. One is never revised, so it cannot follow a decline."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from pydantic import TypeAdapter, ValidationError

from specwatch.checks.comparison import same_model
from specwatch.checks.reasoning.following import wants_baseline_rounds
from specwatch.checks.reasoning.track import Memo, Track
from specwatch.engine.inspection import Inspection
from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch.model.report import Report, Server
from specwatch.model.result import FINDINGS, Need
from specwatch.serve.shelf import Shelf
from specwatch_probes.errors import InputError

SAVE_TRACK_SECONDS = 600.0

log = logging.getLogger("specwatch")
_MEMO = TypeAdapter(Memo)


class Baselines:
    def __init__(
        self,
        history: ServerHistory,
        shelf: Shelf,
        inspection: Inspection,
        wall_clock: Callable[[], float],
        file: Report | None,
    ) -> None:
        self.in_use: StoredBaseline | None = None
        self._history, self._inspection, self._wall_clock, self._file = history, inspection, wall_clock, file
        self._shelf, self._seen = shelf, shelf.stored
        self._track_saved_at = inspection.clock()
        self._chosen = False
        with suppress(InputError):
            # To be shown until vLLM has said what it is.
            self.in_use = StoredBaseline(file, self_made=False) if file else shelf.history.baseline_in_use()

    def use_file(self, file: Report | None) -> None:
        self._file = file
        self.choose()

    def follow_shelf(self) -> bool:
        """Whether another pod or `specwatch baseline` had changed it."""
        changed = self._seen is not self._shelf.stored
        if changed:
            self.choose()
        return changed

    @property
    def shared_track(self) -> Track | None:
        """If the server is held against the newest baseline that one of its peers, or it, has made."""
        in_use, stored = self.in_use, self._shelf.stored
        is_newest = (
            in_use and in_use.self_made and stored and in_use.report.created == stored[0].report.created
        )
        return (
            self._inspection.evidence.track
            if is_newest and self._inspection.ready and not stored[0].retired
            else None
        )

    def choose(self, *, goes_on: bool = False) -> None:
        inspection, shelf, self._seen = self._inspection, self._shelf, self._shelf.stored
        if not inspection.identified:
            return
        chosen = _choose(shelf.stored, self._file, inspection.server)
        if self._chosen and chosen == self.in_use:
            return
        self.in_use, self._chosen = chosen, True
        if chosen and chosen not in shelf.stored:
            shelf.add(self._wall_clock(), chosen)
        shelf.history.remember("baseline_in_use", chosen and chosen.report.created)
        self._history.commit()
        if self._file and not (chosen and chosen.report is self._file):
            log.warning("%s: the baseline file is retired, or is of another model", self._history.server)
        memo, same_process = self._saved_track()
        inspection.use_baseline(chosen.report if chosen else None, memo, goes_on=goes_on or same_process)

    def learn(self) -> Need | None:
        """Makes this server its own baseline if it needs one and is beyond doubt, or asks for a probe."""
        evidence, in_use = self._inspection.evidence, self.in_use
        # One of another k still tells whether the change did harm, and then gives way.
        if in_use and not (in_use.self_made and evidence.k not in (None, in_use.report.server.k)):
            return None
        report = self._inspection.report()
        if report.state in FINDINGS:
            self._inspection.discard_rounds()
            return None
        must_pass = ("accept-collapse", "accept-regression", "slowdown")
        undecided = any(each.id in must_pass and each.state == "unknown" for each in report.checks)
        if undecided or not evidence.followed_text or evidence.refusal("fixed") or evidence.refusal("cold"):
            return None
        engine, latest = evidence.engines[0], evidence.store.latest
        if not self._shelf.lets_learn(self._history.server, evidence.now):
            return None
        if wants_baseline_rounds(evidence):
            return Need("fixed", engine)
        # A fault may have begun during the rounds.
        if latest["cold", engine].at < latest["fixed", engine].at:
            return Need("cold", engine, afresh=True)
        log.info("%s: the baseline is set from %d healthy rounds", self._history.server, len(evidence.rounds))
        # A few minutes of users' traffic are no measure of what is usual.
        measured = replace(
            report.measured, accept_length=None, position_rates=None, drafts=None, hit_rate=None
        )
        self._shelf.add(
            self._wall_clock(), StoredBaseline(replace(report, measured=measured), self_made=True)
        )
        self.choose(goes_on=True)
        return None

    def save_track(self, *, at_once: bool = False) -> None:
        """The noise that the server has shown takes a day to learn again."""
        evidence = self._inspection.evidence
        is_time = at_once or evidence.now >= self._track_saved_at + SAVE_TRACK_SECONDS
        if is_time and evidence.track and evidence.baseline and evidence.scrape:
            self._track_saved_at = evidence.now
            saved = (evidence.baseline.created, evidence.scrape.started, evidence.track.memo)
            self._history.remember("track", saved)
            self._history.commit()

    def _saved_track(self) -> tuple[Memo | None, bool]:
        """Also whether it ends in this process."""
        scrape = self._inspection.evidence.scrape
        with suppress(InputError, ValidationError):
            created, started, memo = self._history.recall("track") or (None, None, None)
            if memo and scrape and self.in_use and created == self.in_use.report.created:
                return _MEMO.validate_python(memo), started is not None and started == scrape.started
        return None, False


def _choose(stored: Sequence[StoredBaseline], file: Report | None, server: Server) -> StoredBaseline | None:
    """The file until it is retired. Else the newest of our own, and one with this k if there is one."""
    retired = file and any(each.retired and each.report.created == file.created for each in stored)
    candidates = [StoredBaseline(file, self_made=False)] if file and not retired else []
    own = [each for each in stored if each.self_made and not each.retired]
    candidates += sorted(own, key=lambda each: each.report.server.k != server.k)
    return next((each for each in candidates if same_model(each.report.server, server)), None)
