"""One engine's prefix cache: chained block hashes, evicted least recently used first."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from specwatch.simulator.faults import Fault, NoFollowUpReuse, NoHits, NoSecondSendReuse, TinyCache
from specwatch.simulator.grid import Grid
from specwatch.simulator.profile import Profile
from specwatch.simulator.request import Request


@dataclass(slots=True)
class _Block:
    tokens: int
    computed_at: float
    resumable: bool = False


class Hit(NamedTuple):
    tokens: int
    age: float | None


class BlockCache:
    def __init__(self, profile: Profile) -> None:
        self.grid = Grid(profile)
        # Users' blocks only take up room, so they are tallied here and enter the queue in one piece.
        self.users_tokens = 0
        self._enabled = profile.prefix_caching
        self._capacity = profile.kv_capacity_tokens
        self._blocks: OrderedDict[object, _Block] = OrderedDict()
        self._used = 0
        self._turns: deque[tuple[str | None, list[int]]] = deque(maxlen=64)

    def capacity(self, faults: Sequence[Fault]) -> int:
        capacity = self._capacity
        for fault in faults:
            if isinstance(fault, TinyCache):
                capacity = min(capacity, fault.tokens)
        return capacity

    def admit(self, request: Request, faults: Sequence[Fault], now: float) -> Hit:
        """Looks a prompt up, and caches it."""
        if not self._enabled:
            return Hit(0, None)
        grid, length, kinds = self.grid, len(request.prompt), set(map(type, faults))
        self._evict(faults, now)
        keys = self._keys(request.prompt, request.cache_salt)
        found = next((index for index, key in enumerate(keys) if key not in self._blocks), len(keys))
        # The last token is always computed, since its logits are needed.
        matched = min(found, (length - 1) // grid.unit) * grid.unit
        hit = grid.longest_hit(matched)
        while hit and not self._blocks[keys[hit // grid.unit - 1]].resumable:
            hit -= grid.alignment
        if NoHits in kinds or (NoFollowUpReuse in kinds and self._follows_a_turn(request)):
            hit = 0
        age = now - self._blocks[keys[0]].computed_at if hit else None

        self._touch(keys, faults, now)
        if grid.sparse or NoSecondSendReuse in kinds:
            checkpoints = [] if NoSecondSendReuse in kinds else grid.checkpoints(hit, length)
            for position in (*checkpoints, grid.junction(matched)):
                if position > 0 and position % grid.alignment == 0:
                    self._blocks[keys[position // grid.unit - 1]].resumable = True
        return Hit(hit, age)

    def release(self, request: Request, output: Sequence[int], faults: Sequence[Fault], now: float) -> None:
        """Caches the reply too, but for its last token, which was never fed back."""
        if self._enabled:
            self._turns.append((request.cache_salt, [*request.prompt, *output[:1]]))
            self._evict(faults, now)
            self._touch(self._keys([*request.prompt, *output[:-1]], request.cache_salt), faults, now)

    def _follows_a_turn(self, request: Request) -> bool:
        prompt = list(request.prompt)
        turns = [tokens for salt, tokens in self._turns if salt == request.cache_salt]
        replay = any(tokens[:-1] == prompt for tokens in turns)
        return not replay and any(prompt[: len(tokens)] == tokens for tokens in turns)

    def _keys(self, tokens: Sequence[int], salt: str | None) -> list[int]:
        key = hash(salt)
        whole_blocks = zip(*[iter(tokens)] * self.grid.unit, strict=False)
        return [key := hash((key, block)) for block in whole_blocks]

    def _touch(self, keys: list[int], faults: Sequence[Fault], now: float) -> None:
        blocks, unit = self._blocks, self.grid.unit
        resumable = not self.grid.sparse and NoSecondSendReuse not in map(type, faults)
        # Backwards, so that a prompt loses its tail before its head.
        for key in reversed(keys):
            if key in blocks:
                blocks.move_to_end(key)
                blocks[key].resumable |= resumable
            else:
                blocks[key] = _Block(unit, now, resumable)
                self._used += unit

    def _evict(self, faults: Sequence[Fault], now: float) -> None:
        if self.users_tokens:
            self._blocks[object()] = _Block(self.users_tokens, now)
            self._used += self.users_tokens
            self.users_tokens = 0
        capacity = self.capacity(faults)
        while self._used > capacity:
            self._used -= self._blocks.popitem(last=False)[1].tokens
