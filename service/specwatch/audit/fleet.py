"""Sorts a reading's processes into pods and deployments, and gives each pod its results."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from specwatch.audit import caching, drafting
from specwatch.audit.deployment import Deployment, Pod, address, moment
from specwatch.audit.hit_sizes import HitSizes, block_of
from specwatch.audit.outcome import WORST_FIRST, Audit, AuditedServer, ModelAdvice, worst
from specwatch.checks.advice import CacheUse, advise
from specwatch.layout.reuse import Group, Rules
from specwatch.model.report import PROOFS
from specwatch.model.result import FINDINGS, Result, skipped
from specwatch.model.settings import Thresholds
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prometheus.processes import MOST_STEPS_APART, Process
from specwatch_probes.prometheus.queries import DEPLOYMENT_LABELS
from specwatch_probes.prometheus.reader import Reading

# The gravest first.
CHECKS = ("accept-collapse", "block-blowup", "cache-miss", "accept-regression", "hit-rate-drop")
# With more of the period missing, or none of its latest such share, nothing is called healthy.
MOST_MISSING = 0.1
FRESH_SECONDS = (900, 86_400)


def deployments_of(reading: Reading, thresholds: Thresholds) -> Iterator[Deployment]:
    lives: dict[tuple[str, ...], dict[str, list[list[Process]]]] = defaultdict(lambda: defaultdict(list))
    for process in sorted(reading.processes, key=lambda each: (each.first, each.last)):
        labels = process.labels
        at_address = lives[tuple(labels.get(name, "") for name in DEPLOYMENT_LABELS)][address(labels)]
        # Two that run at once under one address, such as localhost:8000, are two pods.
        free = [life for life in at_address if life[-1].last <= process.first]
        if life := max(free, key=lambda each: each[-1].labels == labels, default=None):
            life.append(process)
        else:
            at_address.append([process])
    for by_address in lives.values():
        pods = [Pod(_name(life, each), life) for each in by_address.values() for life in each]
        yield Deployment(pods, reading, thresholds)


def _name(life: list[Process], namesakes: Sequence[list[Process]]) -> str:
    labels = life[-1].labels
    own = [
        f"{key}={labels[key]}"
        for key in labels
        if any(n[-1].labels.get(key) != labels[key] for n in namesakes)
    ]
    return " ".join([address(labels), *own]) or "(no instance label)"


def audit_fleet(source: str, reading: Reading, deployments: Sequence[Deployment], since: float) -> Audit:
    step, until = reading.step, reading.last * reading.step
    span = (reading.last - reading.first) * step
    fresh_after = until - max(min(max(span * MOST_MISSING, FRESH_SECONDS[0]), FRESH_SECONDS[1]), 2 * step)
    latest = max(process.last for process in reading.processes)
    servers, advice = [], []
    for deployment in deployments:
        sizes = HitSizes(deployment)
        results = {process: _judge(process, deployment, sizes) for process in deployment.processes}
        for pod in deployment.pods:
            last = pod.processes[-1]
            failing = (last.labels.get("job", ""), last.labels.get("instance", "")) in reading.failing
            gone = last.last < latest - MOST_STEPS_APART and not failing
            checks = [
                _aged(
                    _over_a_life(pod, [results[each][check] for each in pod.processes], step),
                    pod,
                    step,
                    fresh_after,
                    failing,
                )
                for check in CHECKS
            ]
            servers.append(_server(pod, checks, sizes, step, gone))
        if not any(each[check].is_finding for each in results.values() for check in PROOFS["cache"]):
            advice.append(_advice(deployment, reading, latest))

    gaps = _gaps(reading, since)
    problems = list(reading.problems)
    if latest * step < fresh_after:
        problems.append(f"There are no data since {moment(latest * step)}.")
    elif (
        missing := sum(end - start for start, end in gaps if start >= reading.first * step)
    ) > span * MOST_MISSING:
        problems.append(f"{missing / span:.0%} of the period has no data.")
    if problems:
        servers = [_in_doubt(server, problems[0]) for server in servers]
    servers.sort(key=_gravity)
    return Audit(
        source, since, until, step, gaps, problems, [each for each in advice if each.advice], servers
    )


def _judge(process: Process, deployment: Deployment, sizes: HitSizes) -> dict[str, Result]:
    results = drafting.judge(process, deployment) | caching.judge(process, deployment)
    results["block-blowup"] = sizes.judge(process)
    if results["block-blowup"].is_finding:
        results |= dict.fromkeys(("cache-miss", "hit-rate-drop"), skipped("block-blowup explains it."))
    return {check: replace(result, id=check) for check, result in results.items()}


def _over_a_life(pod: Pod, results: Sequence[Result], step: int) -> Result:
    """The finding that stands, or else the worst that there was. One that outlasts restarts is one."""
    findings: list[Result] = []
    standing = False
    for process, result in zip(pod.processes, results, strict=True):
        if result.is_finding:
            if standing and result.evidence["restart"]:
                first = findings.pop()
                evidence = first.evidence | {"ended": result.evidence["ended"]}
                result = replace(first, evidence=evidence, measured_at=result.measured_at)
            findings.append(result)
            standing = not result.evidence["ended"]
        elif standing and result.state != "unknown":
            ended = process.started or process.first * step
            findings.append(replace(last := findings.pop(), evidence=last.evidence | {"ended": ended}))
            standing = False
    if not findings:
        return results[-1]
    chosen = findings[-1] if standing else max(findings, key=lambda each: each.severity or 0)
    others = [each.since for each in findings if each is not chosen]
    return replace(chosen, evidence=chosen.evidence | {"also_since": others})


def _aged(result: Result, pod: Pod, step: int, fresh_after: float, failing: bool) -> Result:
    """`ok` needs data that are recent and whole."""
    if result.state != "ok":
        return result
    process = pod.processes[-1]
    if failing:
        reason = "Prometheus cannot scrape it now."
    elif process.last * step < fresh_after:
        reason = f"Nothing was found while it ran, up to {moment(process.last * step)}."
    elif (result.measured_at or fresh_after) < fresh_after:
        reason = f"It has been all but idle since {moment(result.measured_at or 0)}."
    else:
        return result
    return Result("unknown", reason, id=result.id, measured_at=result.measured_at)


def _in_doubt(server: AuditedServer, problem: str) -> AuditedServer:
    checks = [
        replace(each, state="unknown", summary=f"The data are not whole. {problem}")
        if each.state == "ok"
        else each
        for each in server.checks
    ]
    return replace(server, checks=checks, state=worst(each.state for each in checks))


def _server(pod: Pod, checks: list[Result], sizes: HitSizes, step: int, gone: bool) -> AuditedServer:
    first, last = pod.processes[0], pod.processes[-1]
    traffic = last.total(last.first, last.last)
    return AuditedServer(
        name=pod.name,
        state=worst(each.state for each in checks),
        model=pod.labels.get("model_name"),
        labels=dict(pod.labels),
        first_seen=first.first * step,
        last_seen=last.last * step,
        gone=gone,
        restarts=[each.started or each.first * step for each in pod.processes[1:]],
        measured={
            "accept_length": traffic.accept_length,
            "k": last.k,
            "hit_rate": traffic.hit_rate,
            "hit_alignment": sizes.alignment(last),
            "requests": traffic.requests if "requests" in last.gains else None,
        },
        checks=checks,
    )


def _gravity(server: AuditedServer) -> tuple[object, ...]:
    findings = [each for each in server.checks if each.is_finding]
    over = server.gone or all(each.evidence["ended"] for each in findings)
    gravest = min(((CHECKS.index(each.id), -(each.severity or 0)) for each in findings), default=())
    return (
        server.state not in FINDINGS,
        over if findings else server.gone,
        WORST_FIRST.index(server.state),
        gravest,
        server.name,
    )


def _gaps(reading: Reading, since: float) -> list[tuple[float, float]]:
    seen = {step for process in reading.processes for step in (process.first, process.last, *process.steps)}
    edges = [int(since // reading.step), *sorted(seen), reading.last]
    return [
        (before * reading.step, after * reading.step)
        for before, after in pairwise(edges)
        if after - before > MOST_STEPS_APART
    ]


def _advice(deployment: Deployment, reading: Reading, latest: int) -> ModelAdvice:
    """From the last hour of the pods that still run."""
    newest = deployment.processes[-1]
    job, model = newest.labels.get("job"), newest.labels.get("model_name")
    running = [each for each in deployment.processes if each.last >= latest - MOST_STEPS_APART]
    first = max(latest - max(3600 // reading.step, 1), reading.first) + 1
    capacities = [each.config.get("kv_cache_size_tokens", "") for each in running]
    block = block_of(newest)
    caches = newest.config.get("enable_prefix_caching") != "False"
    if not running or (caches and not (block and "cached_tokens" in newest.gains)):
        return ModelAdvice(job, model, [])
    use = CacheUse(
        Counters.total(each.total(first, latest) for each in running),
        seconds=(latest - first + 1) * reading.step,
        prompt_lengths=tuple(reading.prompt_lengths.get((job or "", model or ""), ())),
        capacity_tokens=sum(map(int, capacities)) if all(each.isdecimal() for each in capacities) else None,
        rules=Rules((Group(block),), block) if block and caches else None,
    )
    return ModelAdvice(job, model, advise(use))
