"""The three servers that `specwatch demo` shows, one after the other."""

from dataclasses import replace
from typing import NamedTuple

from specwatch.simulator.faults import WeakDrafter
from specwatch.simulator.profile import Group, Profile
from specwatch.simulator.traffic import Steady


class Scene(NamedTuple):
    name: str
    title: str
    profile: Profile


_HEALTHY = Profile(
    model="simulated/hybrid-with-dflash",
    max_model_len=131_072,
    method="dflash",
    k=12,
    groups=(Group(1536), Group(1536, "mamba"), Group(1536, "window")),
    eagle_block_drop=False,
    kv_capacity_tokens=8_000_000,
    step_seconds=0.003,
    prefill_tokens_per_second=500_000,
    traffic=Steady(
        users=6, accept_length=4.2, prefix_tokens=69_000, prefixes=4, fresh_tokens=1000, output_tokens=800
    ),
)

STORY = (
    Scene("healthy", "A healthy server", _HEALTHY),
    Scene(
        "dead-drafter",
        "A patch makes the drafter read its cache at the wrong stride",
        replace(_HEALTHY, faults=(WeakDrafter(1.47),)),
    ),
    Scene(
        "blow-up",
        "The drafter gets blocks of 3456 tokens beside the target's 1536",
        replace(_HEALTHY, groups=(Group(1536), Group(1536, "mamba"), Group(3456, "window"))),
    ),
)
