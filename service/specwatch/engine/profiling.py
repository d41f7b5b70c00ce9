"""Measures a speed profile: warms up, then repeats each load until its figures are sure or time is spent."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from math import inf, log
from random import Random
from statistics import fmean, median
from typing import Literal

from specwatch.checks.estimates import estimate, least_change
from specwatch.checks.statistics import as_loss
from specwatch.engine.inspection import Inspection
from specwatch.engine.journal import Journal
from specwatch.engine.probes.text import drafter_is_failing
from specwatch.model.profile import MOST_STREAMS, Drafts, Estimate, Load, LoadPlan, Profile, load_name
from specwatch.model.report import Report
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.protocol import Client, Reply
from specwatch_probes.drafting import drafts_every_step, shows_single_steps
from specwatch_probes.errors import ServerError
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.prober import Allowance
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS, FixedPrompt
from specwatch_probes.prompts.load import Loader
from specwatch_probes.prompts.noise import ordinary_tokens

WARM_UP_TOKENS = 8
# An interval of this share of a figure's least change, on both sides, lets `compare` see twice that change.
INTERVAL_SHARE = 0.4

Part = Literal["decode", "first tokens"]


@dataclass(slots=True)
class _Repeats:
    """What has been measured at one load."""

    figures: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    prompt_tokens: float = 0.0
    counters: Counters = field(default_factory=Counters)
    stretches: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))

    def estimate(self, name: str) -> Estimate | None:
        return estimate(self.figures[name]) if self.figures[name] else None


class Profiler:
    def __init__(
        self, loader: Loader, plan: LoadPlan, prompts: Sequence[FixedPrompt], progress: Callable[[str], None]
    ) -> None:
        self._loader, self._plan, self._progress = loader, plan, progress
        self._prompts = self._given = prompts or BUILT_IN_PROMPTS
        self._prompt_tokens = min(plan.prompt_tokens, loader.prober.longest_prompt(1))
        self._vocabulary: list[int] = []
        self._at: dict[int, _Repeats] = defaultdict(_Repeats)

    async def measure(self) -> Profile:
        plan, clock = self._plan, asyncio.get_running_loop().time
        deadline = clock() + plan.seconds
        chat = await self._warm_up()
        steps = {} if self._loader.prober.scrape.speculates else await self._time_steps(chat=chat)
        parts: list[tuple[int, Part]] = [(streams, "decode") for streams in plan.concurrency]
        if plan.first_tokens:
            parts += [(streams, "first tokens") for streams in sorted({1, *plan.concurrency})]
        # Loads take turns, so that the repeats of each are spread over time and show its drift.
        repeat = 0
        while (unsure := [part for part in parts if not self._is_sure(*part)]) and (
            repeat < 2 or clock() < deadline
        ):
            repeat += 1
            for streams, part in unsure:
                self._progress(f"{part} at {load_name(streams)}, repeat {repeat}")
                await (self._decode if part == "decode" else self._first_tokens)(streams, repeat)
        return Profile(
            prompts={each.name: each.fingerprint for each in self._given},
            output_tokens=plan.output_tokens,
            loads=[self._load(streams) for streams in sorted(plan.concurrency)],
            prompt_tokens=self._prompt_tokens if plan.first_tokens else None,
            prefill=self._at[1].estimate("prefill"),
            step_seconds=steps,
            settled=not unsure,
            beside_users=self._loader.met_users,
        )

    async def _warm_up(self) -> bool:
        """Also finds out whether the model goes on only inside its chat template, which it returns."""
        self._progress("warming up")
        decode = partial(self._loader.decode, max_tokens=WARM_UP_TOKENS, seed=0)
        replies = await decode(self._prompts, 1)
        chat = median(reply.output_tokens for reply in replies) <= 2
        if chat:
            self._prompts = tuple(each.as_chat() for each in self._prompts)
        await decode(self._prompts, max(self._plan.concurrency))
        if self._plan.first_tokens:
            self._vocabulary = await ordinary_tokens(self._loader.prober)
            await self._loader.first_tokens(self._new_prompt(), self._prompts, 1, self._plan.output_tokens)
        return chat

    async def _time_steps(self, *, chat: bool) -> dict[int, float]:
        self._progress("steps at each batch size")
        sizes = {min(size, MOST_STREAMS) for size in (*self._plan.concurrency, *self._plan.batch_sizes)}
        return await self._loader.step_seconds(sizes, chat=chat)

    async def _decode(self, streams: int, repeat: int) -> None:
        replies = await self._loader.decode(self._prompts, streams, self._plan.output_tokens, repeat)
        at, gained, k = self._at[streams], self._loader.gained, self._loader.prober.scrape.k
        timed = [reply for reply in replies if len(reply.chunks) > 1]
        seconds = sum(reply.chunks[-1].seconds - reply.chunks[0].seconds for reply in timed)
        tokens = sum(reply.output_tokens - (reply.chunks[0].tokens or 1) for reply in timed)
        steps = tokens / (k + 1 if k else 1)
        if seconds <= 0 or tokens <= 0 or seconds < 0.5 * steps * (gained.step_seconds or 0):
            raise ServerError("replies end at once, or a proxy holds them back, so decoding cannot be timed")
        at.figures["decode"].append(tokens / seconds)
        # Every stream always has a request in flight, so theirs is the speed of the whole.
        at.figures["throughput"].append(
            streams * sum(reply.output_tokens for reply in replies) / sum(reply.seconds for reply in replies)
        )
        at.prompt_tokens = fmean(reply.prompt_tokens for reply in replies)
        at.counters = at.counters.plus(gained)
        if gained.accept_length:
            at.figures["accept"].append(gained.accept_length)
        if k and _chunks_are_steps(timed, gained, k):
            for prompt, reply in zip(cycle(self._prompts), replies):
                at.stretches[prompt.name].update(stretches_of(reply, _k_in_force(gained) or k))
            at.figures["tokens per step"].append(tokens / sum(len(reply.chunks) - 1 for reply in timed))

    async def _first_tokens(self, streams: int, _repeat: int) -> None:
        cold, warm = await self._loader.first_tokens(
            self._new_prompt(), self._prompts, streams, self._plan.output_tokens
        )
        figures = self._at[streams].figures
        figures["ttft cold"].append(cold)
        figures["ttft warm"].append(warm)
        if streams == 1:
            figures["prefill"].append(self._prompt_tokens / cold)

    def _new_prompt(self) -> list[int]:
        return self._loader.prober.random.choices(self._vocabulary, k=self._prompt_tokens)

    def _is_sure(self, streams: int, part: Part) -> bool:
        at = self._at[streams]
        names = (
            ("decode", "throughput", "accept") if part == "decode" else ("ttft cold", "ttft warm", "prefill")
        )
        return len(at.figures[names[0]]) >= self._plan.least_repeats and all(
            found.interval
            and log(found.interval[1] / found.value)
            <= INTERVAL_SHARE * as_loss(least_change(name.split()[0], found.value))
            for name in names
            if (found := at.estimate(name))
        )

    def _load(self, streams: int) -> Load:
        at = self._at[streams]
        counters, drafts = at.counters, None
        if tokens_per_step := at.estimate("tokens per step"):
            undrafted = counters.undrafted_steps / max(counters.undrafted_steps + counters.drafts, 1)
            stretches = {name: dict(sorted(each.items())) for name, each in at.stretches.items() if each}
            drafts = Drafts(_k_in_force(counters), undrafted, stretches, tokens_per_step)
        return Load(
            streams,
            decode=estimate(at.figures["decode"]),
            throughput=estimate(at.figures["throughput"]),
            prompt_tokens=at.prompt_tokens,
            ttft_cold=at.estimate("ttft cold"),
            ttft_warm=at.estimate("ttft warm"),
            accept=at.estimate("accept"),
            drafts=drafts,
        )


def stretches_of(reply: Reply, k: int) -> Iterator[int]:
    """The tokens of its steps, joined up to each rejection."""
    length = 0
    for chunk in reply.chunks[1:]:
        length += chunk.tokens or 0
        if length % (k + 1) or chunk is reply.chunks[-1]:
            yield length
            length = 0


def _chunks_are_steps(replies: Sequence[Reply], gained: Counters, k: int) -> bool:
    sizes = [chunk.tokens or 0 for reply in replies for chunk in reply.chunks[1:]]
    # Where nearly every draft is accepted, no step need have made a lone token.
    unmerged = any(map(shows_single_steps, replies)) or fmean(sizes) < 1.1 * (gained.accept_length or 1)
    return unmerged and all(sizes) and sum(size > k + 1 for size in sizes) * 5 <= len(sizes)


def _k_in_force(counters: Counters) -> int | None:
    """A server can be set to lower k under load. N-gram's drafts are of any length, so they do not tell."""
    return round(counters.drafted / counters.drafts) if drafts_every_step(counters) else None


def _loader(inspection: Inspection) -> Loader:
    # The plan bounds load, and not the probes' budget.
    unbounded = Allowance(seconds=inf, prompt_tokens=0)
    return Loader(inspection.prober(unbounded, None), may_disturb_users=inspection.settings.risky)


async def refuse_unfit_for_load(inspection: Inspection) -> None:
    """Raises `SpecwatchError` for a server that must get no probes, or that has users."""
    inspection.judge()
    if refusal := inspection.evidence.refusals.get(None):
        raise ServerError(f"no load is sent. {refusal.summary}")
    await _loader(inspection).watch_for_users()


async def measure_profile(inspection: Inspection, progress: Callable[[str], None]) -> Profile:
    settings, loader = inspection.settings, _loader(inspection)
    assert settings.load
    # A long prompt can crash a server whose drafter is failing.
    is_safe = settings.risky or not drafter_is_failing(inspection.evidence)
    longest = min(settings.load.prompt_tokens, settings.budgets.long_context_tokens + 3)
    plan = replace(settings.load, prompt_tokens=longest, first_tokens=settings.load.first_tokens and is_safe)
    try:
        return await Profiler(loader, plan, settings.prompts, progress).measure()
    finally:
        inspection.cost.add(loader.prober.cost)


async def profile_server(settings: ServerSettings, client: Client, progress: Callable[[str], None]) -> Report:
    """The profile alone, of a server that was started for it."""
    inspection = Inspection(settings, client, once=True, journal=Journal(), random=Random(), selected=())
    await inspection.open()
    profile = await measure_profile(inspection, progress)
    return replace(inspection.report(), profile=profile)
