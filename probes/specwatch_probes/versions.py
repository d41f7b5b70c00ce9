"""Which release of vLLM a server behaves as. Nightlies and forks misstate it, so its metrics have a say."""

import re
from collections.abc import Container
from functools import lru_cache

Release = tuple[int, int, int]

# A series, or a label of `cache_config_info`, that every server has had since that release.
_LANDMARKS: dict[str, Release] = {
    "request_queue_time_seconds_count": (0, 6, 4),
    "prefix_cache_queries_total": (0, 9, 2),
    "inter_token_latency_seconds_count": (0, 10, 2),
    "mamba_block_size": (0, 11, 1),
    "prompt_tokens_by_source_total/local_compute": (0, 16, 0),
    "kv_cache_size_tokens": (0, 24, 0),
    "skip_page_size_padded": (0, 25, 0),
    "prefix_match_unit": (0, 26, 0),
    "use_replayssm": (0, 27, 0),
    "prefix_cache_retention_interval": (0, 29, 0),
    "effective_attention_block_size": (0, 31, 0),
    "cache_hit_alignment_tokens": (0, 32, 0),
    "enable_extensible_kv_cache": (0, 34, 0),
    "sliding_window_cache_dtype": (0, 36, 0),
}
# Earlier releases wrote their number out. Later builds take it from the nearest git tag, which may be any.
_FIRST_FROM_GIT = (0, 6, 2)
# None that is earlier answers /version.
_FIRST_THAT_TELLS = (0, 4, 1)


def releases_shown(names: Container[str]) -> tuple[Release, ...]:
    """The releases whose landmarks are among a page's series and labels, oldest first."""
    return tuple(since for name, since in _LANDMARKS.items() if name in names)


@lru_cache(maxsize=64)
def release(version: str | None, shown: tuple[Release, ...] = ()) -> Release | None:
    """The stated release if it can be true, or else the newest that is `shown`, which is a lower bound."""
    stated = _stated(version or "")
    # One newer landmark can be a backport.
    if stated and sum(since > stated for since in shown) < 2:
        return stated
    return max(shown, default=None)


def _stated(version: str) -> Release | None:
    """(0, 32, 0) for "0.32.0rc1+cpu". None for a number that vLLM has not given to any release."""
    found = re.match(r"v?0\.(\d{1,4})\.(\d{1,4})", version)
    if not found:
        return None
    numbers = (0, int(found[1]), int(found[2]))
    return numbers if numbers >= (_FIRST_FROM_GIT if ".dev" in version else _FIRST_THAT_TELLS) else None
