"""Properties of the readers and of the arithmetic on what they read."""

import json
from contextlib import suppress
from io import StringIO
from itertools import accumulate, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch.checks.reasoning.score import Score
from specwatch_probes.client.protocol import Chunk
from specwatch_probes.client.stream import ReplyReader
from specwatch_probes.drafting import chunk_drafting
from specwatch_probes.errors import InputError, ServerError
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.page import parse_page
from specwatch_probes.metrics.saved import read_pages
from specwatch_probes.metrics.traffic import TrafficMeter
from specwatch_probes.prompts.continuation import read_continuation
from specwatch_probes.prompts.fixed import streamed_seconds_per_token
from tests.support.pages import page, recording

counts = st.integers(0, 10**9)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from("choices usage text token_ids delta metrics error prompt_tokens".split()), inner
        )
    ),
)


@given(
    drafts=counts, positions=st.lists(counts, min_size=1, max_size=16), hits=counts, engines=st.integers(1, 4)
)
def test_engines_add_up(drafts, positions, hits, engines):
    scrape = parse_page(page(drafts, positions, queries=hits + 1, hits=hits, engines=engines))

    total = scrape.counters()
    assert (total.drafts, total.hits, total.accepted) == (
        drafts * engines,
        hits * engines,
        sum(positions) * engines,
    )
    assert scrape.k == len(positions)


@given(st.lists(st.tuples(st.integers(1, 1000), st.booleans()), max_size=20))
def test_windows_add_up_to_what_happened_whatever_the_restarts(steps):
    pages, drafts, started = [page(drafts=0, started=1)], 0, 1
    for gained, restarted in steps:
        drafts, started = gained + drafts * (not restarted), started + restarted
        pages.append(page(drafts=drafts, started=started))
    meter = TrafficMeter()

    windows = [meter.observe(scrape) for _, scrape in read_pages(StringIO(recording(*pages)))]

    assert sum(window["0"].drafts for window in windows if window) == sum(gained for gained, _ in steps)
    assert meter.restarts == sum(restarted for _, restarted in steps)


@given(grid=st.integers(1, 20_000), blocks=st.lists(st.integers(0, 50), min_size=1, max_size=10))
def test_the_gcd_of_hits_is_a_multiple_of_the_grid(grid, blocks):
    meter = TrafficMeter()
    for total in accumulate(blocks):
        meter.observe(parse_page(page(hits=total * grid, queries=10**8)))

    assert meter.gcd_of_hits() % grid == 0
    assert (meter.gcd_of_hits() == 0) == (not any(blocks))


@pytest.mark.parametrize(("engine_label", "hits"), [("", 160), (',engine="0"', 10)], ids=["0.8", "0.9"])
def test_old_names_count_blocks_only_in_the_release_that_did(engine_label, hits):
    text = (
        f'vllm:cache_config_info{{block_size="16"{engine_label}}} 1.0\n'
        "vllm:gpu_prefix_cache_queries_total 20.0\nvllm:gpu_prefix_cache_hits_total 10.0\n"
    )

    assert parse_page(text).counters().hits == hits
    both = text + "vllm:prefix_cache_queries_total 20.0\nvllm:prefix_cache_hits_total 10.0\n"
    assert parse_page(both).counters().hits == 10


@pytest.mark.parametrize("series", ["nixl_xfer_time_seconds_count", "kv_offload_total_bytes_total"])
def test_a_connector_is_seen_before_any_traffic(series):
    assert parse_page(f'{page()}vllm:{series}{{engine="0"}} 0.0\n').connector
    assert not parse_page(f'{page()}vllm:external_prefix_cache_queries_total{{engine="0"}} 0.0\n').connector


@given(position=st.integers(0, len(page())), damage=st.text(max_size=6), removed=st.integers(0, 40))
def test_a_damaged_page_is_read_or_refused(position, damage, removed):
    with suppress(InputError):
        for _, scrape in read_pages(StringIO(page()[:position] + damage + page()[position + removed :])):
            assert min(scrape.counters()[:-1]) >= 0


@given(
    sizes=st.lists(st.integers(1, 13), min_size=1, max_size=20),
    cuts=st.lists(st.integers(0, 2000)),
    ids=st.booleans(),
)
def test_a_stream_gives_its_chunk_sizes_however_it_arrives(sizes, cuts, ids):
    events = [
        {
            "choices": [{"text": "é\u2028", "token_ids": [7] * size if ids else None}],
            "usage": {"prompt_tokens": 5, "completion_tokens": total},
        }
        for size, total in zip(sizes, accumulate(sizes), strict=True)
    ]
    stream = (
        "".join(f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events).encode()
        + b"data: [DONE]"
    )
    reader = ReplyReader()
    for start, end in pairwise([0, *sorted(cuts), None]):
        reader.feed(stream[start:end], 0.0)

    assert [chunk.tokens for chunk in reader.finish(1.0).chunks] == sizes


@given(json_values)
def test_any_event_is_read_or_refused(event):
    reader = ReplyReader()
    with pytest.raises(ServerError):
        reader.feed(f"data: {json.dumps(event)}\n".encode(), 0.0)
        reader.finish(1.0)


@given(accepted=st.lists(st.integers(0, 4), min_size=1, max_size=50), undrafted=st.integers(0, 50))
def test_steps_with_no_draft_never_add_rejections(accepted, undrafted):
    chunks = [Chunk(1 + tokens, "", 0.0) for tokens in accepted + [0] * undrafted]
    drafts = len(accepted)
    everyone = Counters(drafts, 4 * drafts, sum(accepted), generated=drafts + sum(accepted) + undrafted)

    kept, rejected = chunk_drafting(chunks, everyone, 4).trials()

    assert kept == sum(accepted)
    # Up to a tenth of the steps may be undrafted and pass unnoticed.
    assert rejected <= sum(tokens < 4 for tokens in accepted) + drafts // 10


@given(accepted=st.integers(0, 5000), rejected=st.integers(1, 5000))
def test_a_scores_interval_holds_it_and_narrows_with_more_trials(accepted, rejected):
    score, more = Score(accepted, rejected), Score(4 * accepted, 4 * rejected)

    assert -1e-9 <= score.at_least(3) <= more.at_least(3) + 1e-9 <= score.value + 2e-9
    assert score.value - 1e-9 <= more.at_most(3) <= score.at_most(3) + 1e-9 <= 1 + 2e-9


COUNTING = "".join(f" {number}," for number in range(21, 80))


@given(st.integers(3, 100))
def test_a_right_reply_is_followed_wherever_it_is_cut(length):
    assert read_continuation(COUNTING[:length], COUNTING).outcome == "followed"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("21,\n22,\n23,\n24,\n25", "followed"),
        (" 21, 22, 24, 25, 26, 27, 28, 29, 30, 31,", "digressed"),
        (" 21. What is the sum of these numbers? Let us work it out step by step.", "digressed"),
        (" 21]\nfor rowIndex in range(numRows):\n    totalCount += getValue(rowIndex)", "digressed"),
        (" 这些数字,是连续的,整数,我们,可以,继续,往下数。", "digressed"),
        (" plum pear grape melon peach cherry mango lime", "digressed"),
        (" ducersTropical 7dfunding intersectioninsurmountable Hood, the cnt", "garbage"),
        (" Pioneer Lancet Clemens Fortnite jurors Samsung Ceramics", "garbage"),
        (" 21, 22, 22, 22, 22, 22, 22, 22, 22, 22, 22,", "loop"),
        (" tree branch tree branch Earth tree tree branch forest tree branch tree", "loop"),
        ("!" * 40, "loop"),
        (" \n", "empty"),
    ],
)
def test_corruption_is_told_from_digression(reply, outcome):
    assert read_continuation(reply, COUNTING).outcome == outcome


@given(st.integers(20, 70), st.floats(0.5, 20), st.integers(1, 8))
def test_a_stall_of_our_own_does_not_slow_the_stream(timely, stall, pause_at):
    read = [0.002 * step for step in range(timely)]
    # Other work interrupts the reading of the backlog too.
    read += [read[-1] + stall + 1e-5 * late + 0.01 * (late >= pause_at) for late in range(30)]

    seconds = streamed_seconds_per_token([Chunk(2, "", at) for at in read])

    assert seconds == pytest.approx(0.001)
