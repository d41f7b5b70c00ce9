import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch.simulator import BadOutput, Request, Simulator
from specwatch.simulator.tokenizer import decode, encode
from tests.simulator.client import Client, in_virtual_time
from tests.support.contract import COUNTING, events

STORY = "Tell a story."


@given(st.text())
def test_the_tokenizer_is_reversible(text):
    assert decode(encode(text)) == text


@given(st.integers(0, 2000), st.sampled_from([" ", ", ", "\n", " and ", ".\nLine "]), st.integers(0, 12))
@in_virtual_time
async def test_counting_goes_on_from_any_cut(start, separator, cut):
    numbers = [str(number) for number in range(start, start + 40)]
    prompt = separator.join(numbers)[: len(separator.join(numbers[:4])) + cut]
    reply = decode((await Simulator().generate(Request(encode(prompt), 20))).tokens)
    assert len(reply) >= 20
    assert separator.join(numbers).startswith(prompt + reply)


@given(st.lists(st.integers(300, 30_000), min_size=1, max_size=40, unique=True), st.integers(4, 50))
@in_virtual_time
async def test_a_periodic_sequence_goes_on(period, extra):
    sequence, length = period * 100, 2 * len(period) + extra
    generation = await Simulator().generate(Request(sequence[:length], 30))
    assert generation.tokens == sequence[length : length + 30]


@in_virtual_time
async def test_prose_follows_the_prompt_when_greedy_and_the_seed_when_sampled():
    client = Client()
    assert await client.text(STORY) == await Client().text(STORY) != await client.text("Tell another.")
    seeded = [await client.text(STORY, temperature=1, seed=seed) for seed in (1, 1, 2, None, None)]
    assert seeded[0] == seeded[1]
    assert len(set(seeded)) == 4


@in_virtual_time
async def test_greedy_prose_can_vary_while_patterns_hold():
    client = Client(greedy_varies=True)
    assert len({await client.text(STORY) for _ in range(8)}) > 1
    assert len({await client.text(COUNTING) for _ in range(8)}) == 1


@in_virtual_time
async def test_only_a_sampled_reply_digresses():
    client = Client(digression_chance=1.0)
    assert not any(map(str.isalpha, await client.text(COUNTING)))
    assert any(map(str.isalpha, await client.text(COUNTING, temperature=1)))


@pytest.mark.parametrize(
    ("profile", "distinct_tokens"),
    [
        ({"dummy_weights": True}, range(35, 41)),
        ({"faults": (BadOutput("garbage"),)}, range(35, 41)),
        ({"faults": (BadOutput("loop"),)}, range(1, 5)),
    ],
)
@in_virtual_time
async def test_a_broken_model_does_not_count(profile, distinct_tokens):
    answer = await Client(**profile).complete(COUNTING, max_tokens=40, return_token_ids=True)
    assert "21" not in answer["choices"][0]["text"]
    assert len(set(answer["choices"][0]["token_ids"])) in distinct_tokens


@in_virtual_time
async def test_a_chat_tuned_model_ends_raw_prompts_but_continues_a_prefill():
    client = Client(ends_raw_prompts=True, thinking=True)
    choice = (await client.complete(COUNTING, max_tokens=20))["choices"][0]
    assert (choice["text"], choice["finish_reason"]) == ("", "stop")
    prefill = {"continue_final_message": True, "add_generation_prompt": False, "max_tokens": 4}
    response = await client.chat("", messages=[{"role": "assistant", "content": COUNTING}], **prefill)
    assert response.json()["choices"][0]["message"]["content"] == " 21,"


@in_virtual_time
async def test_a_thinking_model_reasons_before_it_answers():
    client = Client(thinking=True)
    cut_short = (await client.chat(STORY, max_tokens=20)).json()["choices"][0]["message"]
    assert cut_short["reasoning"] and cut_short["content"] is None

    whole = (await client.chat(STORY)).json()["choices"][0]
    deltas = [event["choices"][0]["delta"] for event in events((await client.chat(STORY, stream=True)).text)]
    assert whole["finish_reason"] == "stop"
    for part in ("reasoning", "content"):
        assert "".join(delta.get(part, "") for delta in deltas) == whole["message"][part] != ""

    plain = await client.chat(STORY, max_tokens=20, chat_template_kwargs={"enable_thinking": False})
    assert plain.json()["choices"][0]["message"]["content"]
