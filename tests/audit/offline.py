"""Audits a made-up history with no Prometheus between, so that many can be tried quickly."""

from array import array
from collections import defaultdict

from specwatch.audit.fleet import audit_fleet, deployments_of
from specwatch.model.settings import Thresholds
from specwatch_probes.prometheus.processes import Series, processes_of
from specwatch_probes.prometheus.queries import COUNTERS
from specwatch_probes.prometheus.reader import Reading

_NAMES = {f"vllm:{stem.split()[0]}_total": name for name, stems in COUNTERS.items() for stem in stems}
_NAMES |= {"vllm:cache_config_info": "config", "process_start_time_seconds": "started"}


def audited(history):
    step, found = history.interval, defaultdict(dict)
    for name, labels, times, values in history.series():
        if name in _NAMES:
            key = tuple(
                sorted(each for each in labels.items() if each[0] not in ("engine", "finished_reason"))
            )
            series = found[_NAMES[name]].setdefault(key, Series())
            series.steps.extend(array("q", (times // step).astype(int).tolist()))
            series.values.extend(array("d", values.tolist()))
    first = min(series.steps[0] for series in found["generated"].values())
    reading = Reading(step, first, int((history.began + history.seconds) // step))
    reading.processes = list(processes_of(found, step, first))
    return audit_fleet("made up", reading, list(deployments_of(reading, Thresholds())), history.began)


def named(audit):
    """Each pod with a finding, and its checks that have one."""
    found = {each.name: [check.id for check in each.checks if check.is_finding] for each in audit.servers}
    return {name: checks for name, checks in found.items() if checks}
