import pytest

from specwatch.simulator import BadOutput, Profile, Simulator, Steady
from specwatch_probes.prompts.fixed import FixedPrompt
from tests.support.inspecting import inspect

CONDITIONS = {
    "sampled": {"only_sampled": True},
    "warm": {"only_warm": True},
    "batched": {"only_batched": True},
    "structured": {"only_structured": True},
    "long-context": {"past_context": 8000},
}


@pytest.mark.parametrize("kind", ["garbage", "loop", "empty"])
@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.slow
def test_bad_replies_under_one_condition(condition, kind):
    found = inspect(Profile(method=None, faults=(BadOutput(kind, **CONDITIONS[condition]),)))

    assert found.trouble == {"output-corruption": "regressed"}
    assert found["output-corruption"]["evidence"]["conditions"] == [condition]
    assert ("malformed" if condition == "structured" else kind) in found["output-corruption"]["summary"]


@pytest.mark.parametrize("kind", ["garbage", "loop", "empty"])
@pytest.mark.slow
def test_bad_cold_replies_are_suspected_and_a_baseline_confirms_them(kind, tmp_path):
    inspect(Profile(), save=tmp_path / "before.json")
    broken = Profile(faults=(BadOutput(kind),))

    assert inspect(broken)["output-corruption"]["state"] == "suspected"
    assert inspect(broken, baseline=tmp_path / "before.json").trouble == {"output-corruption": "regressed"}


@pytest.mark.parametrize("seed", range(5))
def test_digressions_and_varying_text_are_no_corruption(seed):
    profile = Profile(digression_chance=1.0, greedy_varies=True, traffic=Steady())

    assert inspect(profile, seed=seed)["output-corruption"]["state"] == "ok"


@pytest.mark.parametrize(("seed", "chat_only"), [(25, False), (58, False), (87, True)])
def test_a_model_that_loops_on_one_text_whenever_it_is_disturbed_is_sound(seed, chat_only):
    simulator = Simulator(Profile(unsure_share=0.03, ends_raw_prompts=chat_only), seed)

    found = inspect(simulator, seed=seed)

    looped = [each.situation for each in simulator.requests if len(set(each.tokens)) <= 4 < len(each.tokens)]
    assert any(each.sampled for each in looped)
    assert any(each.batched for each in looped)
    assert any(each.prompt_tokens > 8000 for each in looped)
    assert found.trouble == {}
    assert found["output-corruption"]["state"] == "ok"


def test_a_tool_call_that_parsed_in_the_baseline_and_no_longer_does(tmp_path):
    tool = {"type": "function", "function": {"name": "look_up", "parameters": {"required": ["city"]}}}
    call = FixedPrompt(
        "weather", messages=({"role": "user", "content": "Rain?"},), fields={"tools": [tool]}, max_tokens=64
    )
    options = {"prompts": (call,), "only": ["output-corruption"], "probes_off": frozenset({"structured"})}
    inspect(Profile(), save=tmp_path / "before.json", **options)

    sound, broken = (
        inspect(Profile(faults=faults), baseline=tmp_path / "before.json", **options)["output-corruption"]
        for faults in ((), (BadOutput("empty", only_structured=True),))
    )

    assert sound["state"] == "ok"
    assert (broken["state"], broken["kind"], broken["evidence"]["prompt"]) == (
        "regressed",
        "tool-call",
        "weather",
    )
