"""The model of reuse, and the advice that rests on it, against what real hybrids give back."""

import json
import shlex
from itertools import pairwise
from random import Random

import httpx
import pytest

from specwatch.cli.commands.plan import plan
from specwatch.layout import reuse
from specwatch.layout.predict import predict
from specwatch.plan.settings import read_launch
from tests.lab.cases import case
from tests.lab.scenarios import SCENARIOS
from tests.lab.server import lab_folder
from tests.support.command import check, specwatch
from tests.support.contract import samples, total

pytestmark = pytest.mark.lab

ONLY_CACHE = ("--only", "block-blowup,cache-miss")


class Sender:
    def __init__(self, server):
        self._http, self.random = httpx.Client(base_url=server.url, trust_env=False, timeout=120), Random()

    def noise(self, tokens):
        return self.random.choices(range(1000, 40_000), k=tokens)

    def send(self, prompt):
        self._http.post("/v1/completions", json={"prompt": prompt, "max_tokens": 1}).raise_for_status()

    def hits(self, prompts):
        """As `reuse.hits`."""
        text, counted = self.noise(max(shared for shared, _ in prompts)), [self._counted()]
        for shared, length in prompts:
            self.send(text[:shared] + self.noise(length - shared))
            counted.append(self._counted())
        return [after - before for before, after in pairwise(counted)]

    def _counted(self):
        return total(samples(self._http.get("/metrics").text), "prefix_cache_hits_total")


def launch_line(server):
    return [*SCENARIOS[server.scenario].arguments, *server.flags, "--vllm-version=0.32", "--platform=cpu"]


def planned_rules(server, monkeypatch):
    monkeypatch.chdir(lab_folder())
    context = plan.make_context("plan", launch_line(server))
    options = {
        name: value for name, value in context.params.items() if name not in ("prompt_tokens", "as_json")
    }
    return predict(
        read_launch(context.meta["arguments"].command, target=options.pop("model"), **options)
    ).rules


def traffic(lengths):
    random = Random(0)
    for _ in range(lengths):
        length, new = random.randint(300, 4000), random.randint(20, 400)
        yield [(length, length)] * 3
        yield [(length, length + new)] * 4
        yield [(length + new * turn,) * 2 for turn in range(4)]


HYBRIDS = (
    *("hybrid", "hybrid-matched", "hybrid-lcm", "hybrid-mtp", "hybrid-eagle", "hybrid-eagle3-narrow"),
    *("hybrid-dflash-wide", "hybrid-dflash-window", "lcm-fixed"),
)
CURED = ("--prefix-match-unit=128",)


@pytest.mark.parametrize(
    "lengths",
    [
        *(case(name, 20) for name in HYBRIDS),
        *(
            case(name, 20, flags=CURED)
            for name in ("hybrid-lcm", "hybrid-eagle3-narrow", "hybrid-dflash-wide")
        ),
    ],
)
def test_the_predicted_hits_are_the_real_ones(server, lengths, monkeypatch):
    rules, sender = planned_rules(server, monkeypatch), Sender(server)

    outcomes = [(prompts, reuse.hits(rules, prompts), sender.hits(prompts)) for prompts in traffic(lengths)]

    assert [each for each in outcomes if each[1] != each[2]] == []
    assert any(any(real) for _, _, real in outcomes)


@pytest.mark.parametrize((), [case("hybrid-eagle3-narrow"), case("hybrid-dflash-wide")])
def test_the_cure_that_check_prints_wins_what_plan_promises(lab, server):
    found = check(server.url, *ONLY_CACHE, "--log", server.log)
    remedy = found["block-blowup"]["remedy"] or found.report["advice"][0]["remedy"]
    flags = [word.rstrip(",.") for word in shlex.split(remedy.removeprefix("Pass "))[:2]]

    cured = lab.start(server.scenario, *flags)

    promised = specwatch("plan", *launch_line(cured), "--prompt-tokens=3000", "--json", cwd=lab_folder())
    assert (
        json.loads(promised.stdout)["hit_tokens_by_send"]
        == Sender(cured).hits([(3000, 3000)] * 3)
        == [0, 2816, 2816]
    )


def advised(server):
    found = check(server.url, *ONLY_CACHE)
    print(found.report["advice"])
    assert found.status == 0, found
    return [each["id"] for each in found.report["advice"]]


def users(prefixes, shared, own):
    def send(sender):
        texts = [sender.noise(shared) for _ in range(prefixes)]
        for _ in range(40):
            sender.send(sender.random.choice(texts) + sender.noise(own))

    return send


@pytest.mark.parametrize(
    ("name", "flags", "send", "expected"),
    [
        pytest.param("hybrid", (), users(1, 300, 20), ["prompts-too-short"], id="short"),
        pytest.param(
            "hybrid", (), users(1, 0, 1500), ["no-shared-prefixes"], id="unique", marks=pytest.mark.exhaustive
        ),
        pytest.param("hybrid", (), users(1, 1600, 30), [], id="good", marks=pytest.mark.exhaustive),
        pytest.param(
            "hybrid",
            ("--kv-cache-memory-bytes=16M", "--max-model-len=8192"),
            users(30, 2400, 30),
            ["cache-too-small"],
            id="small",
            marks=pytest.mark.exhaustive,
        ),
    ],
)
def test_each_low_hit_rate_gets_its_own_explanation(lab, name, flags, send, expected):
    # Its counters must hold these users alone.
    lab.stop()
    server = lab.start(name, *flags)
    send(Sender(server))

    assert advised(server) == expected


@pytest.mark.scenario("hybrid-dflash-wide")
@pytest.mark.exhaustive
def test_a_prompt_that_hits_only_on_its_third_send(server):
    found = check(server.url, *ONLY_CACHE)

    (advice,) = found.report["advice"]
    assert (advice["id"], found.status) == ("late-reuse", 0)
    assert "--prefix-match-unit 128" in advice["remedy"]
