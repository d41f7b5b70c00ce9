"""vLLM's version strings. Forks backport, so a version is a hint and features come first."""

import re
from functools import lru_cache


@lru_cache(maxsize=64)
def release(version: str | None) -> tuple[int, int, int] | None:
    """(0, 32, 0) for "0.32.0rc1+cpu". None for "dev", and for the 0.1.devN of a build without tags."""
    found = re.match(r"v?(\d{1,4})\.(\d{1,4})\.(\d{1,4})", version or "")
    return (int(found[1]), int(found[2]), int(found[3])) if found and found[0] != "0.0.0" else None
