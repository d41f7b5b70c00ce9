"""Which baseline a monitored server is held against. One is never revised, so it cannot follow a decline."""

from collections.abc import Sequence
from dataclasses import replace

from specwatch.checks.comparison import same_model
from specwatch.history.server_history import StoredBaseline
from specwatch.model.report import Report, Server
from specwatch.model.result import FINDINGS


def choose_baseline(
    stored: Sequence[StoredBaseline], given: Report | None, server: Server
) -> StoredBaseline | None:
    """The given file while it fits and has not been retired; else the newest of our own that fits."""
    retired = given and any(each.retired and each.report.created == given.created for each in stored)
    candidates = [StoredBaseline(given, self_made=False)] if given and not retired else []
    candidates += [each for each in stored if each.self_made and not each.retired]
    return next((each for each in candidates if _fits(each, server)), None)


def _fits(baseline: StoredBaseline, server: Server) -> bool:
    before = baseline.report.server
    # Speculation that has gone is a finding, and so is a slowdown against a file saved without it.
    k_fits = server.k in (None, before.k) or (before.k is None and not baseline.self_made)
    return k_fits and same_model(before, server)


def is_healthy(report: Report) -> bool:
    """Fit to become the baseline: the drafter has been looked at, and nothing unwaived has been found."""
    undecided = any(each.id == "accept-collapse" and each.state == "unknown" for each in report.checks)
    return not undecided and report.state not in FINDINGS


def self_made(report: Report) -> StoredBaseline:
    # A few minutes of users' traffic are no measure of what is usual.
    measured = replace(report.measured, accept_length=None, position_rates=None, drafts=None, hit_rate=None)
    return StoredBaseline(replace(report, measured=measured), self_made=True)
