"""The one model of what a request reuses: vLLM's prefix cache on an idle server, without evictions.

A hit needs every cache group to hold the same position. Attention keeps each block. A mamba state exists
only where a prefill chunk ended or the kernel saved one, and from 0.29 states and windows are kept only
at a prompt's end and at a junction: the place where an earlier prompt was seen to part from this one.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import gcd, lcm

from specwatch.layout import versions
from specwatch.layout.versions import Version

# These draft from the target's hidden states, which a cache hit does not bring back.
EAGLE_METHODS = ("eagle", "eagle3", "mtp", "dflash", "dspark")
BLOCK_DRAFTERS = ("dflash", "dspark")


@dataclass(frozen=True)
class Group:
    block: int
    window: int | None = None
    has_states: bool = False
    # Windows of another shape are looked up apart, and each drops a block of its own.
    shape: tuple[int, ...] = ()

    @property
    def keeps_all(self) -> bool:
        return not (self.window or self.has_states)


@dataclass(frozen=True)
class Rules:
    # Each kind once, in vLLM's order.
    groups: tuple[Group, ...]
    alignment: int
    version: Version = versions.NEWEST
    drops_last_block: bool = False
    # The tokens after a block that must match too, where that has replaced the drop.
    lookahead: int = 0
    # Whether states and windows are kept wherever they arise.
    retains_all: bool = False
    batch_tokens: int = 8192
    # Chunks end on its multiples. Default: the smallest block.
    chunk_block: int | None = None
    # The kernel can save a state at these steps into a chunk.
    saves_every: int | None = None
    # Whether a junction inside a block gets a state.
    exact_junction: bool = False

    @property
    def scheduler_block(self) -> int:
        return lcm(*(group.block for group in self.groups))

    @property
    def is_fine_grained(self) -> bool:
        return self.alignment < self.scheduler_block


def drops_last_block(method: str | None, version: Version) -> bool:
    """With vLLM's default settings."""
    if version >= versions.LOOKAHEAD_HASHES:
        return False
    return method in EAGLE_METHODS


def retains_all(version: Version, *, has_states: bool, drops: bool) -> bool:
    """With vLLM's default settings."""
    if version < versions.SPARSE_RETENTION:
        return True
    return version < versions.RETENTION_KNOWS_DROP and has_states and drops


def hits(rules: Rules, prompts: Iterable[tuple[int, int]]) -> list[int]:
    """The cached tokens of each prompt in turn. A prompt is (shared, length): it begins with `shared`
    tokens of one text that is common to all, and goes on with tokens of its own."""
    cache = _Cache(rules)
    return [cache.send(shared, length) for shared, length in prompts]


def replay(rules: Rules, length: int, sends: int = 3) -> list[int]:
    return hits(rules, [(length, length)] * sends)


def shared_prefix(rules: Rules, prefix: int, ending: int, sends: int = 3) -> list[int]:
    return hits(rules, [(prefix, prefix + ending)] * sends)


def chat(rules: Rules, first: int, growth: int, turns: int = 3) -> list[int]:
    return hits(rules, [(first + growth * turn,) * 2 for turn in range(turns)])


def _down(value: int, step: int) -> int:
    return max(value, 0) // step * step


class _Cache:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._groups = sorted(dict.fromkeys(rules.groups), key=lambda group: not group.keeps_all)
        self._whole = rules.scheduler_block
        self._fine = rules.is_fine_grained
        self._unit = rules.alignment if self._fine else gcd(*(group.block for group in rules.groups))
        self._chunk = rules.chunk_block or min(group.block for group in rules.groups)
        # What each group holds of the common text: stretches of whole blocks, and single positions.
        self._stretches: dict[Group, list[tuple[int, int]]] = {group: [] for group in self._groups}
        self._points: dict[Group, set[int]] = {group: set() for group in self._groups}

    def send(self, shared: int, length: int) -> int:
        common = shared - self._rules.lookahead
        hit, longest = self._look_up(common, length)
        junction = longest if longest > hit else 0
        for group in self._groups:
            if group.has_states:
                states = self._states(group, hit, length, junction)
                self._points[group] |= {state for state in states if state <= common}
            else:
                self._keep_blocks(group, common, hit, length, junction)
        return hit

    def _look_up(self, common: int, length: int) -> tuple[int, int]:
        """The hit, and the longest that any group offered. Each group may shorten it for the others."""
        rules = self._rules
        hit = last = length - max(rules.lookahead, 1)
        if rules.version >= versions.STATE_BEFORE_LAST_TOKEN and len(self._groups) > 1:
            last = length
        longest = 0
        asked: set[Group] = set()
        dropped: set[Group] = set()
        while True:
            before = hit
            for group in self._groups:
                if group.keeps_all and group in asked:
                    continue
                asked.add(group)
                drops = rules.drops_last_block and group not in dropped
                margin = self._dropped_tokens(group) if drops else 0
                found = self._longest(group, min(hit + margin, last, common), margin)
                if drops:
                    dropped.add(group)
                elif found < hit:
                    dropped.clear()
                hit, longest = found, max(longest, found)
            if hit >= before or (len(self._groups) <= 2 and self._groups[0].keeps_all):
                return hit, longest

    def _dropped_tokens(self, group: Group) -> int:
        """How far past a hit this group must match."""
        if group.has_states:
            return 0 if self._rules.version >= versions.STATE_IGNORES_DROP else group.block
        return min(group.block, self._unit) if self._fine and group.keeps_all else group.block

    def _longest(self, group: Group, limit: int, margin: int) -> int:
        step = self._rules.alignment
        points = [point for point in self._points[group] if point <= limit]
        if group.has_states:
            return max((point for point in points if point % step == 0), default=0)
        for start, end in reversed(self._stretches[group] or [(0, 0)]):
            end = min(end, _down(limit, group.block))
            end = max([end, *(point for point in points if point < end + group.block)])
            hit = _down(end - margin, step)
            if hit - self._reach(group) >= start:
                return hit
            if start == 0:
                # With less than a window in hand, vLLM aligns once more before it drops a block.
                return _down(hit - margin, step) if group.block != step else hit
        return 0

    def _keep_blocks(self, group: Group, common: int, hit: int, length: int, junction: int) -> None:
        rules = self._rules
        end = _down(min(self._cacheable(group, length), common), group.block)
        kept = [(0, end)]
        if group.window and not rules.retains_all:
            margin = group.block if rules.drops_last_block else 0
            boundaries = self._retained(group, length, junction)
            kept = [(max(at - self._reach(group), hit), min(at + margin, end)) for at in boundaries]
        merged: list[tuple[int, int]] = []
        for start, stop in sorted(each for each in self._stretches[group] + kept if each[0] < each[1]):
            if merged and start <= merged[-1][1]:
                start, stop = merged[-1][0], max(stop, merged.pop()[1])
            merged.append((start, stop))
        self._stretches[group] = merged
        whole_prompt = rules.drops_last_block or rules.version < versions.STATE_BEFORE_LAST_TOKEN
        tail = _down(length if whole_prompt else length - max(rules.lookahead, 1), self._unit)
        if self._fine and group.keeps_all and tail <= common:
            self._points[group].add(tail)

    @staticmethod
    def _reach(group: Group) -> int:
        """The tokens before a hit that a window must hold."""
        return _down((group.window or 0) - 2 + group.block, group.block)

    def _cacheable(self, group: Group, computed: int) -> int:
        if self._fine or len(self._groups) == 1:
            return computed
        aligned = _down(computed, self._whole)
        return min(computed, aligned + group.block) if aligned and self._rules.drops_last_block else aligned

    def _retained(self, group: Group, length: int, junction: int) -> list[int]:
        rules = self._rules
        boundaries = [length - 1, junction]
        if rules.version >= versions.NO_BLOCK_DROP:
            boundaries = [length - max(rules.lookahead, 1), length, junction]
        elif rules.drops_last_block and rules.version >= versions.RETENTION_KNOWS_DROP:
            boundaries = [*(_down(end, self._whole) - self._whole for end in (length - 1, length)), junction]
            boundaries += [junction - group.block] * (rules.version >= versions.LOOKAHEAD_HASHES)
        return [_down(_down(boundary, rules.alignment), group.block) for boundary in boundaries]

    def _states(self, group: Group, hit: int, length: int, junction: int) -> Iterator[int]:
        rules = self._rules
        ends, saved = self._prefill(hit, length, junction)
        yield from [saved] if saved else []
        retained = self._retained(group, length, junction)
        tail = self._last_state(length, self._unit, is_tail=True)
        keeps_tail = self._fine or rules.version >= versions.STATE_BEFORE_LAST_TOKEN
        passed = hit
        for start, end in pairwise([hit, *ends]):
            cacheable = self._cacheable(group, end)
            # A block has a state if a chunk ended in it, and loses it when the next chunk has passed.
            for block_end in (_down(at + group.block - 1, group.block) for at in (start, end)):
                if passed < block_end <= cacheable and (rules.retains_all or block_end in retained):
                    yield block_end
            passed = max(passed, cacheable)
            is_named = cacheable == tail or (rules.exact_junction and cacheable == junction)
            if keeps_tail and is_named and cacheable in (start, end):
                yield cacheable

    def _last_state(self, length: int, step: int, *, is_tail: bool = False) -> int:
        """Where the scheduler means to leave a state for the next send."""
        rules = self._rules
        if rules.drops_last_block and (not is_tail or rules.version >= versions.RETENTION_KNOWS_DROP):
            return _down(length - step, step)
        if rules.version < versions.STATE_BEFORE_LAST_TOKEN:
            return _down(length, step)
        return _down(length - max(rules.lookahead, 1), step)

    def _prefill(self, start: int, length: int, junction: int) -> tuple[list[int], int]:
        """The ends of the chunks, and where the kernel saves a state inside the last, if it does."""
        rules, block = self._rules, self._chunk
        last = self._last_state(length, block)
        tail = self._last_state(length, self._unit, is_tail=True) if self._fine else 0
        wanted = self._last_state(length, rules.alignment)
        if rules.version < versions.STATE_AT_JUNCTION:
            junction = 0
        only_last = versions.ONLY_LAST_CHUNK_SAVES <= rules.version < versions.EVERY_CHUNK_SAVES
        ends, saved = [], 0
        while start < length:
            end = min(start + rules.batch_tokens, length)
            stops = [last, tail if tail > last else 0, _down(start + block - 1, block)]
            saves = end == length and self._saves(start, wanted, length)
            if saves:
                stops = []
            elif end < (length if rules.version >= versions.BLOCK_MAY_EXCEED_BATCH else last):
                end = _down(end, block) if _down(end, block) > start else end
            if junction < end:
                base = 0 if rules.version >= versions.NO_BLOCK_DROP else start
                stops.append(junction if rules.exact_junction else base + _down(junction - base, block))
            end = min((stop for stop in stops if start < stop < end), default=end)
            if self._saves(start, wanted, end) and (end == length or not only_last):
                saved = wanted
            ends.append(start := end)
        return ends, saved

    def _saves(self, start: int, position: int, end: int) -> bool:
        step = self._rules.saves_every
        if not step or start % self._unit or not start < position < end or (position - start) % step:
            return False
        # Before 0.36 the saved state needs a block of its own between the first state and the last.
        has_room = (end - 1) // self._chunk - 1 > (start - 1) // self._chunk
        return has_room or self._rules.version >= versions.CPU_SAVES_STATES
