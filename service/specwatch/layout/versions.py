"""The vLLM releases in which the layout rules changed."""

Version = tuple[int, int]

OLDEST: Version = (0, 23)
NEWEST: Version = (0, 36)
NEWEST_ASCEND: Version = (0, 29)

# Each is the first release with the behaviour that it names.
ATTENTION_PADDING: Version = (0, 24)
WINDOW_TAKES_SMALLEST_BLOCK: Version = (0, 25)
DFLASH_WINDOWS: Version = (0, 25)
MAMBA_PADDING: Version = (0, 26)
FINE_GRAINED_HITS: Version = (0, 26)
DRAFT_KV_DTYPE: Version = (0, 26)
CPU_MAY_WIDEN_STATE: Version = (0, 26)
MLA_STEP_128: Version = (0, 27)
KDA_KEEPS_DRAFT_TOKENS: Version = (0, 27)
WINDOW_FALLS_BACK_TO_FULL: Version = (0, 27)
DEEPSEEK_PACKS_PAGES: Version = (0, 27)
HYBRIDS_CACHE_BY_DEFAULT: Version = (0, 28)
ALIGN_MODE_BY_DEFAULT: Version = (0, 28)
WINDOW_DISABLES_FINE_HITS: Version = (0, 28)
PADDING_ON_ANY_BACKEND: Version = (0, 29)
CPU_KERNEL_STEP_32: Version = (0, 29)
WINDOW_TAKES_LARGEST_BLOCK: Version = (0, 30)
KDA_STATE_DTYPE_FLAG: Version = (0, 30)
OPTIONAL_BLOCK_DROP: Version = (0, 30)
BLOCK_SUITS_EVERY_BACKEND: Version = (0, 32)
NO_ALL_MODE: Version = (0, 32)
FINE_HITS_WITH_BLOCK_DROP: Version = (0, 32)
ONE_GROUP_CHECKS_UNIT: Version = (0, 32)
CHECKPOINT_STEP_64: Version = (0, 33)
LOOKAHEAD_HASHES: Version = (0, 33)
STARTING_BLOCK_64: Version = (0, 34)
WINDOW_PREFERS_DIVISOR: Version = (0, 34)
KIMI_FITS_DRAFT_PAGE: Version = (0, 34)
HYBRID_PAGE_HOLDS_DRAFTER: Version = (0, 35)
IDLE_UNIT_REFUSED: Version = (0, 35)
PADDED_PAGES_SPLIT: Version = (0, 35)
NO_BLOCK_DROP: Version = (0, 35)
DRAFT_WINDOW_FITS_HYBRID_PAGE: Version = (0, 36)


def show(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
