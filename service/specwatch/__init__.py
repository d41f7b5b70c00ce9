"""Catches silent speculative-decoding and prefix-cache regressions in vLLM.

These names load on first use, so that `import specwatch` costs nothing.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from specwatch.api import Comparison, Report, SpecwatchError, check, compare

__all__ = ["Comparison", "Report", "SpecwatchError", "check", "compare"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'specwatch' has no attribute {name!r}")
        from specwatch import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
