"""One round of the fixed prompts."""

from statistics import geometric_mean

from specwatch.checks.evidence import Evidence
from specwatch.checks.reasoning.rounds import ran_alone, repeats
from specwatch.checks.reasoning.speed import Pace
from specwatch.engine.probes.probe import Job, Reading
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS, MOST_TOGETHER, FixedRound, run_fixed

# Output tokens for each prompt: enough to average over, unless steps are very slow.
TOKENS, TOKENS_WHEN_SLOW = 192, 48
SLOW_STEP_SECONDS = 0.1
# An idle baseline begins with this many rounds of one prompt at a time, to see whether they repeat.
ROUNDS_ALONE = 2


async def one_round(job: Job) -> Reading:
    evidence, prober = job.evidence, job.prober
    text = evidence.baseline.probes.followed_text if evidence.baseline else evidence.followed_text
    prompts = BUILT_IN_PROMPTS + job.settings.prompts
    together = _goes_together(evidence, prober.scrape.running(prober.engine))
    number = len(evidence.rounds)
    new = await run_fixed(
        prober,
        [each.as_chat() for each in prompts] if text and text.chat else prompts,
        _output_tokens(evidence),
        seed=prober.random.getrandbits(24) if together else number % ROUNDS_ALONE,
        together=together,
    )
    figures = {
        f"accept_length:{name}": run.drafting.accept_length for name, run in new.items() if run.drafting
    }
    if speed := tokens_per_second(new):
        figures[f"tokens_per_second:{'alone' if ran_alone(new) else 'shared'}"] = speed
    return Reading(new, figures)


def tokens_per_second(one: FixedRound) -> float | None:
    timed = [run.seconds_per_token for run in one.values() if run.seconds_per_token]
    return 1 / geometric_mean(timed) if timed else None


def _goes_together(evidence: Evidence, running: int) -> bool:
    """Together takes a quarter of the time. Alone is worth more where the baseline can be matched so."""
    if evidence.refusal("batched") and evidence.followed_text and not running:
        return False
    if not (evidence.baseline and evidence.track and evidence.track.paces):
        return bool(running) or len(evidence.rounds) >= ROUNDS_ALONE
    if not running and repeats(list(filter(ran_alone, evidence.baseline.probes.rounds))):
        return False
    known = evidence.track.references
    alone, batch = (
        any(Pace(others, 0, {}).is_within(each) for each in known)
        for others in (running, running + MOST_TOGETHER - 1)
    )
    return batch or not alone


def _output_tokens(evidence: Evidence) -> int:
    earlier = (evidence.baseline.probes.rounds if evidence.baseline else []) or evidence.rounds
    if tokens := next((run.max_tokens for each in earlier for run in each.values()), None):
        return tokens
    cold = evidence.hint("cold", evidence.engines[0])
    slow = cold and any((run.step_seconds or 0) > SLOW_STEP_SECONDS for run in cold.runs)
    return TOKENS_WHEN_SLOW if slow else TOKENS
