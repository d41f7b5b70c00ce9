"""Two speed profiles, figure by figure."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from math import log

from specwatch.checks.estimates import judged, least_change
from specwatch.checks.statistics import Change, change_between
from specwatch.model.comparison import Figure
from specwatch.model.profile import LEAST_CHANGE, Estimate, Profile, load_name
from specwatch_probes.errors import InputError

LOWER_IS_BETTER = ("ttft",)


def refuse_other_work(
    before: Profile, prompts: Iterable[int], output_tokens: int, concurrency: Sequence[int]
) -> None:
    """`prompts` are fingerprints."""
    if sorted(before.prompts.values()) != sorted(prompts):
        raise InputError("the profiles are of different prompts: give both the same --prompts")
    if before.output_tokens != output_tokens:
        raise InputError(
            f"the profiles are of replies of {before.output_tokens} and of {output_tokens} tokens: "
            "give both the same --output-tokens"
        )
    if set(before.concurrency).isdisjoint(concurrency):
        shown = (",".join(map(str, each)) for each in (before.concurrency, concurrency))
        raise InputError("the profiles have no load in common: --concurrency is {} and {}".format(*shown))


def profile_figures(before: Profile, after: Profile, *, same_drafter: bool) -> Iterator[Figure]:
    """Accept length grows with k, so between unlike drafters only speed can say which is better."""
    same_prompt = before.prompt_tokens == after.prompt_tokens
    yield _figure("prefill", "prefill", None, before.prefill, after.prefill, same_prompt)
    earlier = {load.concurrency: load for load in before.loads}
    for now in after.loads:
        if was := earlier.get(streams := now.concurrency):
            same_k = same_drafter and (was.drafts and was.drafts.k) == (now.drafts and now.drafts.k)
            yield _figure("decode", "decode", streams, was.decode, now.decode)
            yield _figure("throughput", "throughput", streams, was.throughput, now.throughput)
            yield _figure("ttft", "cold ttft", streams, was.ttft_cold, now.ttft_cold, same_prompt)
            yield _figure("ttft", "warm ttft", streams, was.ttft_warm, now.ttft_warm, same_prompt)
            yield _figure("accept", "accept length", streams, was.accept, now.accept, same_k)


def capacity_figure(before: int | None, after: int | None) -> Figure:
    name, kind = "KV capacity", "kv-capacity"
    if not (before and after):
        return Figure(name, before, after, "not comparable", kind=kind)
    figure = judged(name, before, after, Change(log(before / after), 0.0), LEAST_CHANGE[kind])
    return replace(figure, kind=kind)


def _figure(
    kind: str, name: str, streams: int | None, was: Estimate | None, now: Estimate | None, alike: bool = True
) -> Figure:
    name = f"{name} at {load_name(streams)}" if streams else name
    if was and now:
        higher = kind not in LOWER_IS_BETTER
        change = change_between(was.repeats, now.repeats, higher_is_better=higher)
        least = least_change(kind, was.value)
        figure = judged(name, was.value, now.value, change, least, higher_is_better=higher)
    else:
        figure = Figure(name, was.value if was else None, now.value if now else None, "not comparable")
    return replace(
        figure, change=figure.change if alike else "not comparable", kind=kind, concurrency=streams
    )
