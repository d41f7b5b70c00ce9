import asyncio
from statistics import mean, stdev

import pytest

from specwatch.simulator import AcceptLoss, SlowSteps, Steady, WeakDrafter
from tests.simulator.client import Client, in_virtual_time, noise
from tests.support.contract import COUNTING

STORY = "Tell a story."
DEAD = pytest.approx(1.47, abs=0.1)
SOUND = pytest.approx(sum(0.97**position for position in range(5)), abs=0.25)


@pytest.mark.parametrize("k", [1, 4, 12])
@in_virtual_time
async def test_a_weak_drafter_is_as_weak_on_any_text_and_leaves_it_right(k):
    client = Client(k=k, faults=(WeakDrafter(1.47),))
    assert await client.accept_length(COUNTING) == DEAD
    assert await client.accept_length(STORY) == DEAD
    assert await client.text(COUNTING, max_tokens=8) == " 21, 22,"


@in_virtual_time
async def test_acceptance_follows_how_predictable_the_text_is():
    client = Client()
    assert await client.accept_length(COUNTING) == SOUND
    assert 4 > await client.accept_length(STORY) > await client.accept_length(STORY, temperature=1) > 1.3


@pytest.mark.parametrize(
    ("condition", "spared", "hit"),
    [
        ({"only_sampled": True}, {}, {"temperature": 1}),
        ({"only_warm": True}, {}, {}),
        ({"engine": 1}, {}, {"engine": 1}),
        ({"past_context": 500}, {}, {"prompt": noise(20) * 26}),
        ({"only_sampled": True, "only_prose": True}, {"temperature": 1}, {"prompt": STORY, "temperature": 1}),
    ],
)
@in_virtual_time
async def test_a_fault_keeps_to_its_condition(condition, spared, hit):
    client, plain = Client(engines=2, faults=(WeakDrafter(**condition),)), {"prompt": COUNTING, "engine": 0}
    assert await client.accept_length(**plain | spared) == SOUND
    assert await client.accept_length(**plain | hit) == DEAD


@pytest.mark.parametrize("condition", ["begins_at", "after_uptime", "cached_longer_than"])
@in_virtual_time
async def test_a_fault_can_come_with_time(condition):
    client = Client(faults=(WeakDrafter(**{condition: 3600}),))
    assert [await client.accept_length(COUNTING) for _ in range(2)] == [SOUND, SOUND]
    await asyncio.sleep(3600)
    assert await client.accept_length(COUNTING) == DEAD
    client.simulator.restart()
    assert await client.accept_length(COUNTING) == (DEAD if condition == "begins_at" else SOUND)


@in_virtual_time
async def test_a_batch_fault_also_hits_the_request_that_came_first():
    client = Client(faults=(WeakDrafter(only_batched=True),))
    assert await client.accept_length(COUNTING) == SOUND
    assert await asyncio.gather(*(client.accept_length(COUNTING) for _ in range(3))) == [DEAD] * 3


@in_virtual_time
async def test_later_positions_can_fail_alone():
    figures = await Client(faults=(WeakDrafter(1.0, from_position=2),)).speculation(COUNTING)
    assert figures["acceptance_histogram"][3:] == [0, 0]
    assert figures["mean_acceptance_length"] > 2.8


@in_virtual_time
async def test_a_loss_takes_its_share_of_the_accept_length():
    client = Client()
    before = await client.accept_length(STORY, max_tokens=30_000)
    client.simulator.set_faults(AcceptLoss(0.1))
    assert await client.accept_length(STORY, max_tokens=30_000) / before == pytest.approx(0.9, abs=0.02)


@in_virtual_time
async def test_the_wobble_does_not_average_out_within_a_request():
    client, lengths = Client(accept_wobble=0.1), []
    for _ in range(20):
        lengths.append(await client.accept_length(STORY, max_tokens=3000))
    assert 0.06 < stdev(lengths) / mean(lengths) < 0.15


@in_virtual_time
async def test_ngram_drafts_only_repeated_text():
    client = Client(method="ngram")
    assert (await client.speculation(COUNTING, max_tokens=30))["num_spec_steps"] == 0
    assert await client.accept_length("fig oak elm " * 4, max_tokens=30) == 5
    assert await client.text("fig oak elm " * 4, max_tokens=4) == "fig oak elm fig"


@in_virtual_time
async def test_load_can_turn_drafting_off():
    client = Client(k_under_load=((4, 2), (8, 0)))
    largest = []
    for users in (0, 4, 8):
        client.simulator.set_traffic(Steady(users=users))
        largest.append(max(await client.chunk_sizes(COUNTING)))
    assert largest == [5, 3, 1]


@in_virtual_time
async def test_merged_chunks_hold_more_than_a_step_and_lose_nothing():
    sizes = await Client(merged_chunk_share=0.5).chunk_sizes(COUNTING)
    assert max(sizes) > 5
    assert sum(sizes) == 60


@pytest.mark.parametrize(
    ("profile", "step"),
    [({}, 0.02), ({"faults": (SlowSteps(2),)}, 0.04), ({"traffic": Steady(users=50)}, 0.03)],
)
@in_virtual_time
async def test_steps_take_their_time(profile, step):
    await Client(method=None, **profile).text(STORY, max_tokens=100)
    assert asyncio.get_running_loop().time() == pytest.approx(100 * step, abs=0.01)
