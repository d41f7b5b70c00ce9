"""Healthy simulated servers of many kinds. A seed decides all about one."""

from dataclasses import replace
from random import Random

from specwatch.simulator import Group, Profile, Realistic

DRAFT_LENGTHS = {
    "mtp": (2, 3, 4),
    "eagle3": (3, 5),
    "dflash": (7, 12, 15),
    "dspark": (3, 5),
    "draft_model": (4, 5),
    "ngram": (4, 8),
    None: (0,),
}
# Only a drafter with weights and a cache can lose its accept length.
MODEL_DRAFTERS = tuple(method for method in DRAFT_LENGTHS if method not in ("ngram", None))
RECENT = ("0.26.0", "0.29.0", "0.32.0", "0.33.0")


def hybrid(block, *drafter):
    return (Group(block), Group(block, "mamba"), *drafter)


# Each with the versions on which it is sound.
HEALTHY_LAYOUTS = (
    ((Group(16),), ("0.10.2", "0.16.0", "0.23.0", *RECENT)),
    ((Group(128),), ("0.11.2", "0.21.0", *RECENT)),
    ((Group(16), Group(16, "window")), ("0.16.0", *RECENT)),
    ((Group(256), Group(4, "window")), RECENT),
    (hybrid(528), ("0.21.0", "0.23.0", *RECENT)),
    (hybrid(1536, Group(1536, "window")), ("0.23.0", *RECENT)),
    (hybrid(2240, Group(4480, "window")), RECENT),
    (hybrid(1536, Group(3456)), RECENT),
)


def healthy_profile(seed, methods=tuple(DRAFT_LENGTHS)):
    rng = Random(f"server {seed}")
    groups, versions = rng.choice(HEALTHY_LAYOUTS)
    method = rng.choice(methods)
    profile = Profile(
        version=rng.choice(versions),
        groups=groups,
        method=method,
        k=rng.choice(DRAFT_LENGTHS[method]),
        max_model_len=rng.choice((32_768, 131_072)),
        engines=rng.choice((1, 1, 1, 2)),
        kv_capacity_tokens=rng.choice((500_000, 1_000_000, 4_000_000)),
        step_seconds=rng.choice((0.01, 0.02, 0.04)),
        traffic=Realistic(users=rng.choice((2, 6, 12, 24))),
        accept_wobble=0.03,
        pattern_acceptance=rng.uniform(0.93, 0.99),
        greedy_varies=True,
        digression_chance=0.05,
        thinking=rng.random() < 0.25,
        ends_raw_prompts=rng.random() < 0.1,
        prompt_tokens_details=rng.random() < 0.4,
        per_request_spec_metrics="summary" if rng.random() < 0.25 else None,
        merged_chunk_share=rng.choice((0.0, 0.0, 0.02)),
    )
    if profile.k >= 4 and rng.random() < 0.15:
        return replace(profile, k_under_load=((32, profile.k // 2),))
    return profile


def describe(profile):
    groups = ", ".join(f"{group.block} {group.kind}" for group in profile.groups)
    drafter = f"{profile.method} k={profile.k}" if profile.method else "no drafter"
    engines = f", {profile.engines} engines" if profile.engines > 1 else ""
    return f"{profile.version}, {drafter}, blocks {groups}{engines}"
