"""specwatch's own `/metrics`. Each scrape builds the series afresh, and what is unmeasured is absent."""

from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import Metric
from prometheus_client.registry import Collector

from specwatch.model.result import STATES
from specwatch.serve.fleet import Fleet
from specwatch.serve.monitor import Monitor

PREFIX = "specwatch_"
# A name that ends in _total is a counter.
HELP = {
    "build_info": "The version of specwatch.",
    "history_writable": "Whether history is being saved.",
    "config_reload_success": "Whether the last reload of the config worked.",
    "up": "Whether the last scrape of vLLM worked.",
    "server_info": "The model and the version of vLLM.",
    "server_start_timestamp_seconds": "When vLLM started.",
    "server_restarts_total": "Restarts of vLLM seen.",
    "last_scrape_timestamp_seconds": "When vLLM was last scraped.",
    "last_probe_timestamp_seconds": "When a probe last succeeded. Probes run on a timer, never on a scrape.",
    "check_state": "1 for the state that each check is in.",
    "check_waived": "Whether a waiver covers the check's finding.",
    "finding_severity": "How bad a finding is, in its check's own unit.",
    "user_drafts_total": "Verification steps of users' requests.",
    "user_draft_tokens_total": "Tokens drafted for users' requests.",
    "user_accepted_tokens_total": "Draft tokens accepted for users' requests.",
    "user_position_accepted_tokens_total": "Draft tokens accepted for users' requests, by position.",
    "user_prompt_tokens_total": "Users' prompt tokens that were looked up in the prefix cache.",
    "user_cached_tokens_total": "Users' prompt tokens that came from the local prefix cache.",
    "user_requests_total": "Users' finished requests.",
    "draft_length_tokens": "The draft length, k.",
    "probe_accept_length": "Accept length of the predictable text and of each fixed prompt.",
    "probe_position_acceptance_ratio": "Share of the predictable text's drafts accepted up to each position.",
    "baseline_accept_length": "Accept length of each probe in the baseline.",
    "baseline_self_made": "1 if specwatch set the baseline itself, 0 if it came from a file.",
    "reported_block_size_tokens": "vLLM's block_size label.",
    "attention_block_size_tokens": "The target's own block.",
    "scheduler_block_size_tokens": "The scheduler's block, from the log.",
    "hit_alignment_tokens": "The measured grid that cache hits land on.",
    "request_lost_tokens": "Mean tokens of a shared prefix that each request computes again.",
    "probe_runs_total": "Probes run.",
    "probe_failures_total": "Probes that did not finish.",
    "probe_duration_seconds_total": "Time with a probe in flight.",
    "probe_prompt_tokens_total": "Prompt tokens that vLLM computed for probes.",
    "probe_output_tokens_total": "Tokens that vLLM generated for probes.",
}

_Sample = tuple[str, dict[str, str], float | None]


class Exporter(Collector):
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._version = version("specwatch")

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(
                PREFIX + name.removesuffix("_total"), text, "counter" if name.endswith("_total") else "gauge"
            )
            for name, text in HELP.items()
        }
        for name, labels, value in self._samples():
            if value is not None:
                families[name].add_sample(PREFIX + name, labels, value)
        return [family for family in families.values() if family.samples]

    def _samples(self) -> Iterator[_Sample]:
        fleet = self._fleet
        yield "build_info", {"version": self._version}, 1
        yield "history_writable", {}, fleet.database.problem is None
        yield "config_reload_success", {}, fleet.reload_problem is None
        for server, monitor in fleet.monitors.items():
            for group in (_server, _verdicts, _users, _measurements, _probe_cost):
                for name, labels, value in group(monitor):
                    yield name, {"server": server, **labels}, value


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


def _users(monitor: Monitor) -> Iterator[_Sample]:
    users = monitor.recorder.users
    yield "user_drafts_total", {}, users.drafts
    yield "user_draft_tokens_total", {}, users.drafted
    yield "user_accepted_tokens_total", {}, users.accepted
    for position, accepted in enumerate(users.accepted_by_position):
        yield "user_position_accepted_tokens_total", {"position": str(position)}, accepted
    yield "user_prompt_tokens_total", {}, users.prompt_tokens
    yield "user_cached_tokens_total", {}, users.cached_tokens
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
    yield "request_lost_tokens", {}, measured.tokens_lost_per_request


def _probe_cost(monitor: Monitor) -> Iterator[_Sample]:
    for kind, totals in monitor.recorder.probes.items():
        yield "probe_runs_total", {"kind": kind}, totals.runs
        yield "probe_failures_total", {"kind": kind}, totals.failures
        yield "probe_duration_seconds_total", {"kind": kind}, totals.cost.seconds
        yield "probe_prompt_tokens_total", {"kind": kind}, totals.cost.computed_prompt_tokens
        yield "probe_output_tokens_total", {"kind": kind}, totals.cost.output_tokens
