"""What must hold for any pair of models on any version."""

from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from specwatch.layout.cures import find_alternatives
from specwatch.layout.launch import Launch
from specwatch.layout.models import Attention, Model, Recurrent
from specwatch.layout.outcome import assess
from specwatch.layout.predict import predict
from specwatch.layout.reuse import shared_prefix


@st.composite
def launches(draw):
    def attention(window):
        size = draw(st.sampled_from([64, 96, 128, 256]))
        return Attention(draw(st.integers(1, 4)), draw(st.integers(1, 9)), size, size, window)

    state = Recurrent(6, "GDN", draw(st.sampled_from([4, 32, 48])), 128 * 128, 8192, 4)
    return Launch(
        target=Model((state, attention(None)), query_heads=16, max_length=1 << 20),
        drafter=Model((attention(draw(st.sampled_from([None, 512]))),), query_heads=16),
        method=draw(st.sampled_from(["draft_model", "dflash"])),
        draft_tokens=draw(st.integers(1, 15)),
        version=(0, draw(st.integers(23, 36))),
        attention_backend=draw(st.sampled_from(["FLASH_ATTN", "FLASHINFER"])),
        enable_prefix_caching=True,
    )


@given(launches())
def test_a_start_has_one_page_size_and_a_grid_that_divides_the_scheduler_block(launch):
    layout = predict(launch)
    if layout.crash:
        assert layout.rules is None
        return
    assert len({cache.page for cache in layout.caches}) == 1
    assert all(cache.content <= cache.page for cache in layout.caches)
    assert all(layout.scheduler_block % size == 0 for size in [*layout.group_blocks, layout.hit_alignment])


@given(launches())
def test_every_alternative_cures_the_fault(launch):
    stock = assess(launch, None)
    for alternative in find_alternatives(stock):
        cured = assess(
            replace(launch, **{change.field: change.value for change in alternative.changes}), None
        )
        assert cured.verdict == "sound"
        assert stock.verdict != "blow-up" or cured.layout.hit_alignment < stock.layout.hit_alignment


@given(launches(), st.integers(1, 40_000), st.integers(1, 3000))
def test_a_hit_is_whole_steps_of_what_was_sent_before(launch, prefix, ending):
    if rules := predict(launch).rules:
        first, *later = shared_prefix(rules, prefix, ending)
        assert first == 0
        assert all(0 <= hit <= prefix and hit % rules.alignment == 0 for hit in later)
