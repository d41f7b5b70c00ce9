"""Each scenario's vLLM arguments, and the changes that `plugin/lab_faults.py` makes for it."""

import json
from dataclasses import dataclass, replace

from tests.lab.models import LARGE, SMALL

SPECULATION_METRICS = "--per-request-spec-decode-metrics=summary"
EXACT_FLAGS = ("--enable-prompt-tokens-details", SPECULATION_METRICS)
# An option of `check` and `serve`. A CPU takes half a minute over the usual long prompt.
SHORT_CONTEXT = ("--long-context", "512")
_SPECULATION = "--speculative-config="

# What `LabServer.set_fault` can switch on while a scenario with SWITCHES runs.
SWITCHES = "switchable_draft_faults"
GRAMMAR_SWITCHES = "switchable_grammar_faults"
DRAFT_FAULTS = (
    *("dead", "draft-warm", "draft-batched", "draft-long", "draft-late", "draft-weak"),
    *("grammar-mask", "grammar-drafts", "hang", "raise", "kill"),
)

# What each needs in order to speculate on a CPU.
OLDER_RELEASES = {
    "0.25.1": ("mend_sampling",),
    "0.19.1": ("allow_speculation", "verify_in_torch", "mend_sampling"),
    "0.11.0": ("allow_speculation", "verify_in_torch", "mend_sampling", "attend_as_prefill"),
    "0.9.2": (),
}


@dataclass(frozen=True)
class Scenario:
    arguments: tuple[str, ...]
    changes: tuple[str, ...] = ()
    # One of OLDER_RELEASES, or None for the lab's own.
    release: str | None = None

    def with_flags(self, flags):
        """vLLM refuses to start with SPECULATION_METRICS when it does not speculate."""
        speculates = any(argument.startswith(_SPECULATION) for argument in self.arguments)
        return [*self.arguments, *(flag for flag in flags if speculates or flag != SPECULATION_METRICS)]

    def with_k(self, k):
        """The same with drafts of k tokens. 0 takes the drafter away, and None changes nothing."""
        if k is None:
            return self
        *others, config = sorted(self.arguments, key=lambda argument: argument.startswith(_SPECULATION))
        config = json.loads(config.removeprefix(_SPECULATION)) | {"num_speculative_tokens": k}
        if not k:
            return Scenario(tuple(others), release=self.release)
        return replace(self, arguments=(*others, speculation(**config)))

    def on(self, release, *flags):
        """The same on an older release, whose KV cache is sized by the environment."""
        arguments = [each for each in self.arguments if not each.startswith("--kv-cache-memory-bytes")]
        changes = [each for each in self.changes if each not in ("mend_sampling", SWITCHES, GRAMMAR_SWITCHES)]
        if any(argument.startswith(_SPECULATION) for argument in arguments):
            changes += OLDER_RELEASES[release]
        return Scenario((*arguments, *flags), tuple(changes), release)


def speculation(**config):
    return _SPECULATION + json.dumps(config)


def with_trained_head(method, *changes, flags=(), **more):
    config = speculation(method=method, model=f"models/smol-{method}", num_speculative_tokens=4, **more)
    return Scenario((SMALL, *TEXT, *flags, config), ("mend_sampling", SWITCHES, GRAMMAR_SWITCHES, *changes))


def with_dummy_drafter(target, drafter, *changes, method="draft_model"):
    model = {"model": f"models/{drafter}"} if drafter else {}
    config = speculation(method=method, **model, num_speculative_tokens=3)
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
DEEP = ("models/hybrid-deep", *DUMMY, "--block-size=128")
TWO_ENGINES = ("--data-parallel-size=2",)

SCENARIOS = {
    "plain": Scenario((SMALL, *TEXT)),
    "ngram": Scenario(NGRAM, ("mend_sampling",)),
    "eagle3": with_trained_head("eagle3"),
    "eagle3-misread": with_trained_head("eagle3", "pad_drafter_page", "misread"),
    "eagle3-untrained": with_trained_head("eagle3", "shuffle_drafter_weights"),
    "eagle3-short": with_trained_head("eagle3", max_model_len=400),
    "eagle3-stock": replace(with_trained_head("eagle3"), changes=()),
    "dflash": with_trained_head("dflash"),
    "dflash-padded": with_trained_head("dflash", "pad_drafter_page"),
    "dflash-misread": with_trained_head("dflash", "pad_drafter_page", "misread"),
    "two-engines": with_trained_head("dflash", "pad_drafter_page", flags=TWO_ENGINES),
    "two-engines-one-dead": with_trained_head(
        "dflash", "pad_drafter_page", "misread_on_engine_1", flags=TWO_ENGINES
    ),
    "draft": Scenario(DRAFT, ("mend_sampling", SWITCHES)),
    "draft-misstrided": Scenario(DRAFT, ("mend_sampling", "misstride")),
    "draft-stock": Scenario(DRAFT),
    "hybrid": Scenario(HYBRID),
    "hybrid-matched": with_dummy_drafter(HYBRID, "drafter-matched"),
    "hybrid-lcm": with_dummy_drafter(HYBRID, "drafter-narrow"),
    "hybrid-lcm-drop": with_dummy_drafter(HYBRID, "drafter-narrow", "eagle_block_drop"),
    "hybrid-mtp": with_dummy_drafter(DEEP, None, method="mtp"),
    "hybrid-eagle": with_dummy_drafter(DEEP, "eagle-matched", method="eagle"),
    "hybrid-eagle3-narrow": with_dummy_drafter(DEEP, "eagle3-narrow", method="eagle3"),
    "hybrid-dflash-wide": with_dummy_drafter(DEEP, "dflash-wide", "fuse_dummy_dflash", method="dflash"),
    "hybrid-dflash-window": with_dummy_drafter(DEEP, "dflash-window", "fuse_dummy_dflash", method="dflash"),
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
SCENARIOS |= {
    f"{name}@{release}": SCENARIOS[name].on(release, "--enable-prefix-caching")
    for release, names in {
        "0.25.1": (
            "ngram",
            "dflash",
            "dflash-misread",
            "hybrid-mtp",
            "hybrid-dflash-window",
            "hybrid-dflash-wide",
        ),
        "0.19.1": ("ngram",),
        "0.11.0": ("plain", "ngram"),
        "0.9.2": ("plain", "ngram"),
    }.items()
    for name in names
}
