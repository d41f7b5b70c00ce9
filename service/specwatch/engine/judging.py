"""Runs the checks over the evidence. An `ok` needs fresh proof, and so does the end of a finding."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date

from specwatch.checks.evidence import Evidence
from specwatch.checks.registry import CHECKS
from specwatch.checks.store import Topic
from specwatch.checks.users import RECENT_SECONDS
from specwatch.engine.waivers import open_faults, with_waivers
from specwatch.model.result import CheckId, Need, Result, unknown
from specwatch.model.settings import Waiver

_WAITING = unknown("Waiting for a probe.")


class Judge:
    def __init__(self, selected: Collection[CheckId]) -> None:
        # Their times are on the evidence's clock.
        self.results: dict[CheckId, Result] = {
            each: replace(_WAITING, id=each) for each in CHECKS if each in selected
        }
        # The measurements behind each result.
        self.grounds: dict[CheckId, list[Topic]] = {}
        # Whether a result may stand for want of a newer one. Not after the question has changed.
        self.carries_over = True

    def forget(self, reason: str) -> None:
        self.results = {each: replace(unknown(reason), id=each) for each in self.results}

    def judge(
        self, evidence: Evidence, waivers: Sequence[Waiver], today: date, unread: str | None
    ) -> list[Need]:
        """Brings the results up to date, and names the probes that they wait for."""
        answers = {
            # The log can still be read when the server cannot.
            each: self._ask(each, evidence) if each == "crash" or not unread else (unknown(unread), None)
            for each in self.results
        }
        results = {each: self._standing(each, *answer, evidence.now) for each, answer in answers.items()}
        # What a finding explains, as the table of checks names it; and the same for what may yet be found.
        found: dict[str, CheckId] = {}
        pending = set()
        for each, result in results.items():
            if result.state == "regressed" and (left := open_faults(result, waivers, today)):
                found |= dict.fromkeys([each, *(f"{each}:{fault}" for fault in left)], each)
            if need := answers[each][1]:
                pending |= {each, f"{each}:{need.probe}"}
        needs = []
        for each, result in results.items():
            (answer, need), explainers = answers[each], CHECKS[each].explained_by
            if unread and each != "crash":
                result = replace(answer, id=each)
            elif cause := next((found[name] for name in explainers if name in found), None):
                result = Result("skipped", f"Explained by {cause}.", {"explained_by": cause}, id=each)
            else:
                needs += [need] if need else []
                if result.is_finding and not pending.isdisjoint(explainers):
                    result = self._standing(each, _WAITING, Need(""), evidence.now)
            self.results[each] = with_waivers(result, waivers, today) if result.is_finding else result
        self.carries_over = True
        return needs

    def _ask(self, check: CheckId, evidence: Evidence) -> tuple[Result, Need | None]:
        shown = evidence.store.shown
        shown.clear()
        answer = CHECKS[check].judge(evidence)
        if isinstance(answer, Need):
            refusal = evidence.refusal(answer.probe)
            return (refusal, None) if refusal else (_WAITING, answer)
        if answer.state in ("unknown", "skipped"):
            return answer, None
        self.grounds[check] = list(shown)
        # With no probe behind it, it rests on the counters or the log as they are now.
        measured_at = min((each.at for each in shown.values()), default=evidence.now)
        until = min((each.holds_until for each in shown.values()), default=evidence.now + RECENT_SECONDS)
        return replace(answer, measured_at=measured_at, holds_until=until), None

    def _standing(self, check: CheckId, answer: Result, need: Need | None, now: float) -> Result:
        earlier = self.results[check]
        if answer.is_finding:
            return replace(answer, id=check, since=earlier.since if earlier.is_finding else now)
        uncleared = earlier.is_finding and answer.state != "ok"
        still_proved = need and earlier.state == "ok" and now < (earlier.holds_until or 0)
        return earlier if self.carries_over and (uncleared or still_proved) else replace(answer, id=check)
