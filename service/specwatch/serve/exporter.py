"""specwatch's own `/metrics`. What is unmeasured is absent.

It writes the text itself, since the client library takes over a second for 500 servers.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.metadata import version

from specwatch.model.report import Report
from specwatch.model.result import STATES
from specwatch.serve.fleet import Fleet
from specwatch.serve.monitor import Monitor
from specwatch_probes.text import printable

PREFIX = "specwatch_"
# A name that ends in _total is a counter.
HELP = {
    "build_info": "The version of specwatch.",
    "history_writable": "Whether history is being saved.",
    "config_reload_success": "Whether the last reload of the config worked.",
    "page_info": "Where this page and the runbooks can be opened.",
    "discovery_success": "Whether the last look-up of pods worked.",
    "up": "Whether the last scrape of vLLM worked.",
    "server_info": "The model and the version of vLLM.",
    "server_start_timestamp_seconds": "When vLLM started.",
    "server_restarts_total": "Restarts of vLLM seen.",
    "last_scrape_timestamp_seconds": "When vLLM was last scraped.",
    "last_probe_timestamp_seconds": "When a probe last succeeded. Probes run on a timer, never on a scrape.",
    "check_state": "1 for the state that each check is in.",
    "check_waived": "Whether a waiver covers the check's finding.",
    "finding_severity": "How bad a finding is, in its check's own unit.",
    "finding_info": "A finding in one sentence, and the first thing to do.",
    "finding_start_timestamp_seconds": "Since when a finding stands.",
    "check_measured_timestamp_seconds": "When the oldest measurement behind a result was made.",
    "probe_quarantined": "1 for a probe that stays off because vLLM died under it.",
    "speculation_speedup_ratio": "Users' decode speed, against a baseline without speculation.",
    "user_drafts_total": "Verification steps of users' requests.",
    "user_draft_tokens_total": "Tokens drafted for users' requests.",
    "user_accepted_tokens_total": "Draft tokens accepted for users' requests.",
    "user_position_accepted_tokens_total": "Draft tokens accepted for users' requests, by position.",
    "user_prompt_tokens_total": "Users' prompt tokens that were looked up in the prefix cache.",
    "user_cached_tokens_total": "Users' prompt tokens that came from the local prefix cache.",
    "user_external_tokens_total": "Users' prompt tokens that came from a KV connector.",
    "user_requests_total": "Users' finished requests.",
    "draft_length_tokens": "The draft length, k.",
    "probe_accept_length": "Accept length of the predictable text and of each fixed prompt.",
    "probe_position_acceptance_ratio": "Share of the predictable text's drafts accepted up to each position.",
    "baseline_accept_length": "Accept length of each probe in the baseline.",
    "baseline_self_made": "1 if specwatch set the baseline itself, 0 if it came from a file.",
    "reported_block_size_tokens": "vLLM's block_size label.",
    "attention_block_size_tokens": "The target's own block.",
    "scheduler_block_size_tokens": "The scheduler's block, from the log.",
    "hit_alignment_tokens": "The measured step between the lengths of cache hits.",
    "request_lost_tokens": "Mean tokens of a shared prefix that each request computes again.",
    "probe_runs_total": "Probes run.",
    "probe_failures_total": "Probes that did not finish.",
    "probe_duration_seconds_total": "Time with a probe in flight.",
    "probe_prompt_tokens_total": "Prompt tokens that vLLM computed for probes.",
    "probe_output_tokens_total": "Tokens that vLLM generated for probes.",
}

_Sample = tuple[str, dict[str, str], float | None]


_KINDS = {name: "counter" if name.endswith("_total") else "gauge" for name in HELP}
_HEADS = {
    name: f"# HELP {PREFIX}{name} {HELP[name]}\n# TYPE {PREFIX}{name} {_KINDS[name]}\n" for name in HELP
}


class Exporter:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._version = version("specwatch")
        # Most series change only with a server's report.
        self._written: dict[str, tuple[Report, dict[str, str]]] = {}

    def page(self, own_url: str) -> str:
        fleet, earlier, self._written = self._fleet, self._written, {}
        own: list[_Sample] = [
            ("build_info", {"version": self._version}, 1),
            ("page_info", {"url": own_url}, 1),
            ("history_writable", {}, fleet.database.problem is None),
            ("config_reload_success", {}, fleet.reload_problem is None),
            ("discovery_success", {}, fleet.discovery_problem is None if fleet.discovers else None),
        ]
        parts = [_lines(own)]
        for server, monitor in fleet.monitors.items():
            report, lines = earlier.get(server, (None, {}))
            if report is not monitor.report:
                lines = _lines((*_verdicts(monitor), *_measurements(monitor), *_probe_cost(monitor)), server)
            self._written[server] = (monitor.report, lines)
            parts += [lines, _lines((*_server(monitor), *_users(monitor)), server)]
        families = ((head, "".join([part.get(name, "") for part in parts])) for name, head in _HEADS.items())
        return "".join(head + text for head, text in families if text)


def _lines(samples: Iterable[_Sample], server: str | None = None) -> dict[str, str]:
    lines: dict[str, str] = defaultdict(str)
    shared = [] if server is None else [_label("server", server)]
    for name, labels, value in samples:
        if value is not None:
            named = ",".join([*shared, *map(_label, labels, labels.values())])
            lines[name] += f"{PREFIX}{name}{{{named}}} {float(value)}\n"
    return lines


def _label(name: str, value: str) -> str:
    escaped = value.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
    return f'{name}="{escaped}"'


def _server(monitor: Monitor) -> Iterator[_Sample]:
    inspection, server = monitor.inspection, monitor.report.server
    yield "up", {}, inspection.unreachable is None
    if inspection.evidence.scrape:
        yield "server_info", {"model": server.model or "", "vllm_version": server.version or ""}, 1
        yield "server_start_timestamp_seconds", {}, inspection.evidence.scrape.started
    yield "server_restarts_total", {}, inspection.observer.meter.restarts
    yield "last_scrape_timestamp_seconds", {}, monitor.last_scrape_at
    yield "last_probe_timestamp_seconds", {}, monitor.recorder.last_probe_at


def _verdicts(monitor: Monitor) -> Iterator[_Sample]:
    for verdict in monitor.report.checks:
        for state in STATES:
            yield "check_state", {"check": verdict.id, "state": state}, verdict.state == state
        yield "check_waived", {"check": verdict.id}, verdict.waived is not None
        yield "finding_severity", {"check": verdict.id, "cause": verdict.kind or ""}, verdict.severity
        yield "check_measured_timestamp_seconds", {"check": verdict.id}, verdict.measured_at
        if verdict.is_finding:
            told = monitor.recorder.recorded(verdict)
            first_step = re.split(r"(?<=\.) (?=[A-Z`])", told.remedy or "")[0]
            words = {"summary": printable(told.summary, 400), "remedy": printable(first_step, 400)}
            yield "finding_info", {"check": verdict.id, **words}, 1
            yield "finding_start_timestamp_seconds", {"check": verdict.id}, verdict.since
    for kind in monitor.report.quarantined:
        yield "probe_quarantined", {"kind": kind}, 1


def _users(monitor: Monitor) -> Iterator[_Sample]:
    users = monitor.recorder.users
    yield "user_drafts_total", {}, users.drafts
    yield "user_draft_tokens_total", {}, users.drafted
    yield "user_accepted_tokens_total", {}, users.accepted
    for position, accepted in enumerate(users.accepted_by_position):
        yield "user_position_accepted_tokens_total", {"position": str(position)}, accepted
    yield "user_prompt_tokens_total", {}, users.prompt_tokens
    yield "user_cached_tokens_total", {}, users.cached_tokens
    yield "user_external_tokens_total", {}, users.external_tokens or None
    yield "user_requests_total", {}, users.requests


def _measurements(monitor: Monitor) -> Iterator[_Sample]:
    if baseline := monitor.baselines.in_use:
        yield "baseline_self_made", {}, baseline.self_made
        for probe, length in baseline.report.measured.probe_accept_length.items():
            yield "baseline_accept_length", {"probe": probe}, length
    # What was measured on a server that has since gone away says nothing about now.
    if monitor.inspection.unreachable:
        return
    measured = monitor.report.measured
    yield "draft_length_tokens", {}, monitor.report.server.k
    for probe, length in measured.probe_accept_length.items():
        yield "probe_accept_length", {"probe": probe}, length
    for position, rate in enumerate(measured.probe_position_rates or ()):
        yield "probe_position_acceptance_ratio", {"position": str(position)}, rate
    yield "reported_block_size_tokens", {}, measured.reported_block_size
    yield "attention_block_size_tokens", {}, measured.attention_block_size
    yield "scheduler_block_size_tokens", {}, measured.scheduler_block_size
    yield "hit_alignment_tokens", {}, measured.hit_alignment
    yield "speculation_speedup_ratio", {}, measured.speedup.ratio if measured.speedup else None
    yield "request_lost_tokens", {}, measured.tokens_lost_per_request


def _probe_cost(monitor: Monitor) -> Iterator[_Sample]:
    for kind, totals in monitor.recorder.probes.items():
        yield "probe_runs_total", {"kind": kind}, totals.runs
        yield "probe_failures_total", {"kind": kind}, totals.failures
        yield "probe_duration_seconds_total", {"kind": kind}, totals.cost.seconds
        yield "probe_prompt_tokens_total", {"kind": kind}, totals.cost.computed_prompt_tokens
        yield "probe_output_tokens_total", {"kind": kind}, totals.cost.output_tokens
