"""A made-up history of any length, written through the code that `serve` writes with."""

import math
import time
from dataclasses import dataclass
from random import Random

from specwatch.checks.registry import CHECK_IDS
from specwatch.history.database import Database
from specwatch.history.server_history import ServerHistory, StoredBaseline
from specwatch.model.report import PREDICTABLE, Measured, Report, Server
from specwatch.model.result import ProbeRecord, Result
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prober import Cost

DAY = 86_400
URL = "http://gpu-7.internal:8000"
K, BLOCK = 12, 1536
PROBE_LENGTHS = {PREDICTABLE: 10.9, "prose": 2.3, "code": 5.4, "structured": 6.5, "sampled-prose": 1.9}
COLLAPSE = Result(
    "regressed",
    "The drafter fails: accept length 1.47 on predictable text.",
    {"accept_length": 1.47, "steps": 65},
    cost="About 9.4 tokens lost per step.",
    cause="The drafter reads wrong inputs.",
    remedy="Scale the drafter's block with its page.",
    kind="every-position",
    severity=9.4,
    id="accept-collapse",
)


@dataclass(frozen=True)
class Phase:
    """How the server and its users behave from a day of the history on."""

    day: float = 0
    restart: bool = True
    # "down", "asleep" or "unwatched": neither traffic nor probes.
    outage: str | None = None
    reason: str = f"cannot connect to {URL}"
    model: str = "made-up/hybrid"
    version: str = "0.32.0"
    # A factor on every accept length, or one length for them all.
    accept_factor: float = 1.0
    dead_at: float | None = None
    users_accept_length: float = 4.2
    hit_rate: float = 0.8
    grid: int = BLOCK
    speed: float = 200.0
    prompts: tuple[str, ...] = ()
    finding: Result | None = None
    transcript: tuple[str, ...] = ("cold: counting, 96 tokens in 65 steps",)

    def accept_length(self, healthy):
        return self.dead_at or healthy * self.accept_factor


def write_history(folder, days, phases=(), *, server=URL, end=None, seed=1):
    """A window a minute up to `end`, and probes at their routine intervals. Returns when it begins."""
    began = (end or time.time()) - days * DAY
    database, random = Database(folder), Random(seed)
    history = ServerHistory(database, server)
    beginnings = {round(phase.day * 1440): phase for phase in (Phase(), *phases)}
    for minute in range(round(days * 1440)):
        at = began + 60 * minute
        if minute in beginnings:
            phase, span_began = beginnings[minute], at
            if phase.outage != "unwatched":
                history.add_span(at, phase.outage or "up", phase.outage and phase.reason)
            if not phase.outage:
                _begin(history, at, phase, is_first=minute == 0)
        if phase.outage != "unwatched":
            history.extend_span(span_began, at + 59)
        if not phase.outage:
            _probe(history, at + 10, minute, phase, random)
            history.add_window(at + 59, _users(minute, phase, random))
        if minute % 1000 == 0:
            database.commit_or_fail()
    database.commit_or_fail()
    database.close()
    return began


def _begin(history, at, phase, *, is_first):
    server = Server(URL, phase.model, phase.version, method="dflash", k=K)
    checks = {each: Result("ok", "Nothing is wrong.", id=each) for each in CHECK_IDS}
    checks["crash"] = Result("skipped", "There is no log to read.", id="crash")
    if phase.finding:
        checks[phase.finding.id] = phase.finding
    lengths = {name: phase.accept_length(length) for name, length in PROBE_LENGTHS.items()}
    measured = Measured(
        probe_accept_length=lengths,
        probe_position_rates=_position_rates(lengths[PREDICTABLE]),
        reported_block_size=BLOCK,
        hit_alignment=phase.grid,
        tokens_lost_per_request=phase.grid // 2,
    )
    report = Report(created=at + 15, server=server, measured=measured, checks=list(checks.values()))
    if phase.restart:
        history.add_start(at, at, server)
        for check in CHECK_IDS:
            history.add_verdict(at, Result("unknown", "Waiting for a probe.", id=check), [])
    for verdict in report.checks:
        history.add_verdict(at + 15, verdict, phase.transcript if verdict is phase.finding else [])
    history.add_snapshot(report.created, report)
    history.remember("report", report)
    if is_first:
        history.add_baseline(at, StoredBaseline(report, self_made=True))
        history.remember("baseline_in_use", report.created)


def _probe(history, at, minute, phase, random):
    def run(kind, seconds, figures):
        record = ProbeRecord(kind, None, Cost(1, 300, 96, seconds), figures, [*phase.transcript], None)
        history.add_probe(at, record)

    def length(name, noise):
        measured = phase.accept_length(PROBE_LENGTHS[name]) * random.gauss(1, noise)
        return {f"accept_length:{name}": min(max(measured, 1), K + 1)}

    if minute % 5 == 0:
        run("cold", 0.2, length(PREDICTABLE, 0.1))
    if minute % 30 == 0:
        prompts = [length(name, 0.04) for name in PROBE_LENGTHS if name != PREDICTABLE]
        prompts += [{f"accept_length:{name}": random.gauss(3, 0.1)} for name in phase.prompts]
        prompts.append({"tokens_per_second:alone": phase.speed * random.gauss(1, 0.03)})
        run("fixed", 4.0, {name: value for each in prompts for name, value in each.items()})
        run("grid", 0.5, {"hit_alignment": phase.grid})


def _users(minute, phase, random):
    # Their volume and their kind of prompts both follow the time of day.
    daytime = math.sin(2 * math.pi * minute / 1440)
    drafts, prompt_tokens = round(3000 + 2000 * daytime), round(200_000 + 150_000 * daytime)
    length = phase.accept_length(phase.users_accept_length * (1 + 0.15 * daytime)) * random.gauss(1, 0.05)
    hit_rate = min(max(phase.hit_rate * (1 + 0.08 * daytime) + random.gauss(0, 0.03), 0), 1)
    by_position = tuple(round(drafts * rate) for rate in _position_rates(length))
    return Counters(
        drafts,
        drafts * K,
        sum(by_position),
        prompt_tokens=prompt_tokens,
        cached_tokens=round(prompt_tokens * hit_rate),
        requests=prompt_tokens // 7000,
        accepted_by_position=by_position,
    )


def _position_rates(accept_length):
    """Falling shares that add up to the accepted tokens of a step."""
    ratio = 1 - 1 / accept_length
    shares = [ratio ** (position + 1) for position in range(K)]
    rest = (accept_length - 1 - sum(shares)) / (K - sum(shares))
    return [share + rest * (1 - share) for share in shares]


def hostile_phase(text):
    """A restart after which every word that comes from outside is `text`."""
    verdict = Result("regressed", text, {"message": text}, text, text, text, text, 1.0, id="crash")
    return Phase(0.01, model=text, version=text, finding=verdict, transcript=(text,))
