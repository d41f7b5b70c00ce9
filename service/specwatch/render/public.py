"""The part of a review that may be posted in public.

It is built anew from fields that are known to be safe, so a field that is added later stays private until it
is named here.
"""

import re
from collections.abc import Mapping
from typing import Any

from specwatch.history.changes import Course
from specwatch.history.figures import PROBE_PREFIX, fixed_prompt
from specwatch.history.findings import Finding, Judgement
from specwatch.history.outages import Outage, Watch
from specwatch.history.period import Period, Start
from specwatch.history.review import Review
from specwatch.history.server_history import StoredBaseline
from specwatch.model.report import PREDICTABLE, Measured, Report, Server
from specwatch.model.result import Result
from specwatch.render.vocabulary import LEFT_OUT, public_text
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS

# vLLM's names for its drafters. Each model family has an `_mtp` of its own.
METHODS = ("ngram", "ngram_gpu", "suffix", "eagle", "eagle3", "dflash", "medusa", "draft_model", "mtp")
# What follows the plus sign was named by whoever built it.
_VERSION = re.compile(r"(v?[0-9]\.[0-9]{1,3}(?:\.[0-9]{1,3})?(?:\.?(?:rc|dev|post)[0-9]{1,5})*)(\+.*)?")
_FIGURES = (
    *("accept_length", "position_rates", "hit_rate", "probe_position_rates"),
    *("reported_block_size", "attention_block_size", "scheduler_block_size", "hit_alignment"),
)


def public_review(review: Review) -> Review:
    public, period, baseline = _Public(), review.period, review.baseline
    return Review(
        name="",
        began=review.began,
        ended=review.ended,
        period=Period(
            samples={public.figure(name): samples for name, samples in period.samples.items()},
            starts=[public.start(each) for each in period.starts],
            watch=Watch(period.watch.extent, tuple(map(_outage, period.watch.outages))),
        ),
        courses={public.figure(name): public.course(each) for name, each in review.courses.items()},
        judgements=[],
        findings=[public.finding(each) for each in review.findings],
        outages=[_outage(each) for each in review.outages],
        report=public.report(review.report),
        baseline=baseline and StoredBaseline(public.report(baseline.report), baseline.self_made),
    )


class _Public:
    """Numbers the models and the operator's own prompts, so that they can still be told apart."""

    def __init__(self) -> None:
        self._models: dict[str, str] = {}
        self._prompts: dict[str, str] = {}

    def figure(self, name: str) -> str:
        prompt = fixed_prompt(name)
        return name if prompt is None else PROBE_PREFIX + self._prompt(prompt)

    def course(self, course: Course) -> Course:
        steps = [
            each._replace(figure=self.figure(each.figure), start=each.start and self.start(each.start))
            for each in course.steps
        ]
        return course._replace(steps=steps)

    def start(self, start: Start) -> Start:
        before = start.before and (self._model(start.before[0]), _version(start.before[1]), start.before[2])
        return Start(start.at, self._model(start.model), _version(start.version), start.k, before)

    def finding(self, finding: Finding) -> Finding:
        return Finding(
            [self._judgement(each) for each in finding.stages],
            finding.seen_until,
            finding.end and self._judgement(finding.end),
            finding.snapshot and self.report(finding.snapshot),
        )

    def report(self, report: Report) -> Report:
        server, measured = report.server, report.measured
        method = "mtp" if (server.method or "").endswith("_mtp") else server.method
        lengths = {self._prompt(name): length for name, length in measured.probe_accept_length.items()}
        return Report(
            created=report.created,
            server=Server(
                version=_version(server.version),
                method=method if method in METHODS else None,
                k=server.k,
                speculates=server.speculates,
                prefix_caching=server.prefix_caching,
            ),
            measured=Measured(
                probe_accept_length=lengths, **{name: getattr(measured, name) for name in _FIGURES}
            ),
            checks=[self._result(each) for each in report.checks],
        )

    def _model(self, name: str | None) -> str | None:
        return name and self._models.setdefault(name, str(len(self._models) + 1))

    def _prompt(self, name: str) -> str:
        if name in (PREDICTABLE, *(each.name for each in BUILT_IN_PROMPTS)):
            return name
        return self._prompts.setdefault(name, f"own {len(self._prompts) + 1}")

    def _judgement(self, judgement: Judgement) -> Judgement:
        # What the model replied is quoted last, and may answer a private prompt.
        lines = [public_text(re.split(""": ['"]""", line)[0]) for line in judgement.transcript]
        return Judgement(judgement.at, self._result(judgement.result), lines)

    def _result(self, result: Result) -> Result:
        def text(sentence: str | None) -> str | None:
            return sentence and self._text(sentence, result.evidence.get("message"))

        return Result(
            result.state,
            text(result.summary) or "",
            self._numbers(result.evidence),
            cost=text(result.cost),
            cause=text(result.cause),
            remedy=text(result.remedy),
            waived=result.waived and "Yes.",
            measured_at=result.measured_at,
            id=public_text(result.id),
        )

    def _text(self, sentence: str, message: object) -> str:
        # A crash's message is quoted from the log, and even its plain numbers may be ports.
        if isinstance(message, str) and message and message in sentence:
            sentence = sentence.partition(message)[0] + LEFT_OUT
        for name, alias in self._prompts.items():
            sentence = sentence.replace(f" {name} prompt", f" {alias} prompt")
        return public_text(sentence)

    def _numbers(self, evidence: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in evidence.items() if isinstance(value, int | float | Mapping)}
        return {
            self._prompts.get(key) or public_text(key): self._numbers(value)
            if isinstance(value, Mapping)
            else value
            for key, value in kept.items()
        }


def _outage(outage: Outage) -> Outage:
    return Outage(outage.kind, outage.began, outage.ended, outage.lasts)


def _version(version: str | None) -> str | None:
    found = _VERSION.fullmatch(version or "")
    return found[1] + (f"+{LEFT_OUT}" if found[2] else "") if found else version and "(a custom build)"
