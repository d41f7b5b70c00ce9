"""The caches of a sparse model's indexer."""

from math import lcm

from specwatch.layout import versions
from specwatch.layout.launch import Launch
from specwatch.layout.models import Indexer
from specwatch.layout.result import Cache, Crash, Kind


def block_step(launch: Launch) -> int:
    """The attention block must be a multiple of this."""
    indexer = launch.target.indexer
    if indexer is None or (launch.platform == "rocm" and launch.target.attention[-1].mla):
        return 1
    asks_for_ring = not indexer.ring_doubles and launch.version >= versions.RINGS_ARE_POWERS_OF_TWO
    return lcm(indexer.step, _ring_tokens(launch, indexer) if indexer.ring_bytes and asks_for_ring else 1)


def indexer_caches(launch: Launch, block: int) -> list[Cache]:
    indexer = launch.target.indexer
    if indexer is None:
        return []
    if block % (step := block_step(launch)):
        raise Crash(
            "kernel-block", f"The indexer cannot run a block of {block}, which is no multiple of {step}."
        )
    layers = indexer.count + (launch.target.mtp_layers if launch.method == "mtp" else 0)
    caches = [
        Cache("target", Kind.INDEXER, layers, block, block // indexer.tokens_per_entry * indexer.entry_bytes)
    ]
    if indexer.ring_bytes:
        ring = _ring_tokens(launch, indexer)
        if block % ring:
            raise Crash(
                "kernel-block",
                f"With k = {launch.draft_tokens} the indexer's ring holds {ring} tokens, "
                f"which must divide the block of {block}.",
            )
        caches.append(Cache("target", Kind.RING, layers, ring, ring * indexer.ring_bytes, is_reused=False))
    return caches


def _ring_tokens(launch: Launch, indexer: Indexer) -> int:
    entries = 1 + -(-launch.draft_tokens // indexer.tokens_per_entry)
    if indexer.ring_doubles or launch.version >= versions.RINGS_ARE_POWERS_OF_TWO:
        entries = 1 << (entries - 1).bit_length()
    return entries * indexer.tokens_per_entry
