"""`tune` and `compare` on real vLLM. The benchmark holds their figures against a full sweep."""

import json

import pytest

from tests.support.command import specwatch
from tests.tune.in_lab import prompts_file, tune_in_lab

pytestmark = [pytest.mark.lab, pytest.mark.exhaustive]


def test_tune_starts_vllm_and_finds_that_speculation_pays_for_one_stream(lab, tmp_path):
    lab.stop()

    done = tune_in_lab("eagle3", tmp_path, "--concurrency", "1,3", "--output-tokens", 48, "--json")

    found = json.loads(done.stdout)
    assert found["best"][0]["k"] >= 2 and found["best"][0]["speedup"] > 1.2
    assert found["speculative_config"]["method"] == "eagle3"


@pytest.mark.scenario("dflash")
def test_compare_passes_the_same_server_and_fails_a_slower_one(server, tmp_path):
    def profile(name, step_seconds):
        server.set_fault(None, step_seconds=step_seconds)
        load = ("--concurrency", 1, "--output-tokens", 16, "--load-seconds", 45, "--long-context", 256)
        done = specwatch(
            "check",
            server.url,
            "--only",
            "accept-collapse",
            "--prompts",
            prompts_file(tmp_path),
            *load,
            "--json",
        )
        assert done.returncode == 0, done.stderr
        (tmp_path / name).write_text(done.stdout)
        return tmp_path / name

    def decode(before, after):
        figures = json.loads(specwatch("compare", before, after, "--json").stdout)["figures"]
        return next(each["change"] for each in figures if each["kind"] == "decode")

    before = profile("before.json", 0.11)

    assert decode(before, profile("again.json", 0.11)) == "same"
    assert decode(before, profile("slower.json", 0.11 / 0.85)) == "worse"
