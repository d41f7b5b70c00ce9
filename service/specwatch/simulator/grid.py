"""Where cache hits can land, given the groups' blocks and the vLLM version."""

from math import gcd, lcm

from specwatch.simulator.profile import Profile


class Grid:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        blocks = [group.block for group in profile.groups]
        windows = [group.block for group in profile.groups if group.kind == "window"]
        hash_unit = profile.prefix_match_unit or gcd(*blocks)
        self._fine_grained = (
            profile.release >= (0, 26)
            and any(group.kind == "mamba" and group.block > hash_unit for group in profile.groups)
            and all(block == hash_unit for block in windows)
        )
        self._chunk_alignment = profile.chunk_alignment or min(blocks)
        self.alignment = hash_unit if self._fine_grained else lcm(*blocks)
        self.dropped = self.alignment if _drops_last_block(profile) else 0
        # The finest step in which the cache needs to tell prefixes apart.
        self.unit = gcd(self.alignment, blocks[0])
        # Whether a request can resume only where an earlier one left a state behind.
        self.sparse = profile.hybrid or (bool(windows) and profile.release >= (0, 29))

    def longest_hit(self, matched: int) -> int:
        """The best hit that so many matching tokens allow."""
        return max(0, matched // self.alignment * self.alignment - self.dropped)

    def checkpoints(self, hit: int, prompt_tokens: int) -> list[int]:
        """Where computing a prompt from `hit` on leaves a state."""
        profile, step = self._profile, self._chunk_alignment
        if self._fine_grained or not profile.hybrid:
            return [self.longest_hit(prompt_tokens - 1)]
        # Chunks end on the smallest block and not on the grid, which is why a replay can miss.
        last = (prompt_tokens - 1) // step * step - (step if self.dropped else 0)
        if profile.release >= (0, 29):
            return [last]
        chunk = max(step, profile.prefill_chunk_tokens // step * step)
        return [*range(hit + chunk, last, chunk), last]

    def junction(self, matched: int) -> int:
        """Where a request leaves a state on seeing that attention matched so far. 0 is nowhere."""
        if not self._profile.hybrid:
            return self.longest_hit(matched)
        if self._profile.release < (0, 26):
            return 0
        # The target drops a block of its own, while the hit drops a whole step of the grid.
        shared = max(0, matched - (self.unit if self.dropped else 0))
        step = self._chunk_alignment if self._fine_grained else self.alignment
        return shared // step * step


def _drops_last_block(profile: Profile) -> bool:
    if profile.eagle_block_drop is not None:
        return profile.eagle_block_drop
    return profile.method not in (None, "ngram", "draft_model") and (0, 8, 5) <= profile.release < (0, 33)
