"""Each scenario's vLLM arguments, and the changes that `plugin/lab_faults.py` makes for it."""

import json
from dataclasses import dataclass

from tests.lab.models import LARGE, SMALL

SPECULATION_METRICS = "--per-request-spec-decode-metrics=summary"
EXACT_FLAGS = ("--enable-prompt-tokens-details", SPECULATION_METRICS)

# What `LabServer.set_fault` can switch on while `draft` runs.
DRAFT_FAULTS = ("dead", "draft-warm", "draft-batched", "draft-long", "draft-late", "draft-weak")


@dataclass(frozen=True)
class Scenario:
    arguments: tuple[str, ...]
    changes: tuple[str, ...] = ()

    def with_flags(self, flags):
        """vLLM refuses to start with SPECULATION_METRICS when it does not speculate."""
        speculates = any(argument.startswith("--speculative-config") for argument in self.arguments)
        return [*self.arguments, *(flag for flag in flags if speculates or flag != SPECULATION_METRICS)]


def speculation(**config):
    return f"--speculative-config={json.dumps(config)}"


def with_dummy_drafter(target, drafter, *changes):
    config = speculation(method="draft_model", model=f"models/{drafter}", num_speculative_tokens=3)
    return Scenario((*target, config), ("skip_mamba_copies", *changes))


TEXT = ("--dtype=float32", "--max-model-len=4096", "--kv-cache-memory-bytes=2G")
DUMMY = (
    "--load-format=dummy",
    "--dtype=bfloat16",
    "--mamba-ssm-cache-dtype=float32",
    "--max-model-len=32768",
    "--enable-prefix-caching",
    "--kv-cache-memory-bytes=512M",
)
NGRAM = (SMALL, *TEXT, speculation(method="ngram", num_speculative_tokens=4, prompt_lookup_max=4))
DRAFT = (LARGE, *TEXT, speculation(method="draft_model", model=SMALL, num_speculative_tokens=4))
HYBRID = ("models/hybrid", *DUMMY, "--block-size=128")
WIDE = ("models/hybrid-wide", *DUMMY, "--block-size=1536")

SCENARIOS = {
    "plain": Scenario((SMALL, *TEXT)),
    "ngram": Scenario(NGRAM, ("mend_sampling",)),
    "draft": Scenario(DRAFT, ("mend_sampling", "switchable_draft_faults")),
    "draft-misstrided": Scenario(DRAFT, ("mend_sampling", "misstride")),
    "draft-stock": Scenario(DRAFT),
    "hybrid": Scenario(HYBRID),
    "hybrid-matched": with_dummy_drafter(HYBRID, "drafter-matched"),
    "hybrid-lcm": with_dummy_drafter(HYBRID, "drafter-narrow"),
    "hybrid-lcm-drop": with_dummy_drafter(HYBRID, "drafter-narrow", "eagle_block_drop"),
    "lcm-13824": with_dummy_drafter(WIDE, "drafter-window", "small_drafter_block"),
    "lcm-13824-drop": with_dummy_drafter(WIDE, "drafter-window", "small_drafter_block", "eagle_block_drop"),
    "lcm-fixed": with_dummy_drafter(WIDE, "drafter-window"),
    "lcm-harmless": with_dummy_drafter(WIDE, "drafter-full", "small_drafter_block"),
    # These die at start-up.
    "page-unify": with_dummy_drafter(HYBRID, "drafter-narrow", "padded_drafter_page"),
    "page-indivisible": with_dummy_drafter(WIDE, "drafter-full", "mla_drafter_page"),
    "padded-split": with_dummy_drafter(WIDE, "drafter-full", "fixed_kernel_block"),
    "kv-memory": Scenario((*HYBRID, "--kv-cache-memory-bytes=4M")),
    "kernel-block": Scenario((SMALL, *TEXT, "--block-size=48")),
    "hybrid-manager": Scenario((*HYBRID, "--disable-hybrid-kv-cache-manager")),
    "mamba-block-size": Scenario((*HYBRID, "--no-enable-prefix-caching", "--mamba-block-size=256")),
}
