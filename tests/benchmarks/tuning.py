"""Measures `tune` and `compare`, and prints Markdown.

    python -m tests.benchmarks.tuning simulated [--servers 200] [--first-seed 1000]
    python -m tests.benchmarks.tuning sweep eagle3|dflash|ngram FOLDER
    python -m tests.benchmarks.tuning compare FOLDER [--pairs 20]

The last two need the lab and a quiet machine. They keep each result in FOLDER, and go on from there.
"""

import argparse
import json
import os
import subprocess
import time
from collections import Counter
from importlib.util import find_spec
from itertools import cycle
from math import ceil
from pathlib import Path

import httpx

from specwatch_probes.metrics.page import parse_page
from tests.benchmarks.table import Table, duration
from tests.lab.server import ENVIRONMENT, Lab, installed_python, lab_folder
from tests.support.command import specwatch
from tests.tune.in_lab import PROMPTS, prompts_file, tune_in_lab
from tests.tune.machines import SHAPES, random_machine

LOADS, OUTPUT_TOKENS = (1, 3, 9), 48
# Longer than the lab's own steps, so that the speed is steady and can be lowered by a known share.
HELD_STEP_SECONDS = 0.12


def simulated(servers, first_seed):
    from tests.tune.on_machines import errors, sweep, tuned

    seeds = range(first_seed, first_seed + servers)
    method = f"Seeds {seeds[0]} to {seeds[-1]}, at 1, 8 and 32 streams, against a sweep of k from 0 to 8."
    table, counts = Table("tune on steps that are not linear in k", method, simulated=True), Counter()
    launches, worst = Counter(), [0.0, 0.0]
    for seed in seeds:
        machine = random_machine(seed)
        tuning = tuned(machine, seed=seed)
        lost, off = errors(tuning, sweep(machine))
        counts.update(pick=lost <= 0.03, curve=off <= 0.1)
        launches[tuning.launches] += 1
        worst = [max(worst[0], lost), max(worst[1], off)]
        if lost > 0.03 or off > 0.1:
            shape = SHAPES[seed % len(SHAPES)]
            table.notes.append(f"Seed {seed}, {shape}, {machine.method}: lost {lost:.1%}, off by {off:.1%}")
    for name, what, most in (
        ("pick", "Every pick within 3% of the best k", worst[0]),
        ("curve", "Every predicted speed within 10%", worst[1]),
    ):
        figure = f"{counts[name]} of {servers}; at worst {most:.1%}"
        table.add(what, figure, target="all", met=counts[name] == servers, undersized=servers < 200)
    figure = ", ".join(f"{number} on {launches[number]}" for number in sorted(launches))
    table.add("Launches", figure, "9", "3, and more when contradicted")
    return table


def sweep(scenario, folder):
    swept = [_kept(folder / f"{scenario}-k{k}.json", _bench, scenario, k, folder) for k in range(9)]
    tuned = _kept(folder / f"{scenario}-tune.json", _tune, scenario, folder)
    method = (
        f"{OUTPUT_TOKENS} tokens a reply. The peer is `vllm bench serve` on a launch for each k from 0 to 8."
    )
    table = Table(f"tune on real vLLM: {scenario}", method)
    for best in tuned["best"]:
        streams = str(best["concurrency"])
        truth = [each["speeds"][streams] for each in swept]
        lost = 1 - truth[best["k"]] / max(truth)
        speeds = [point["tokens_per_second"] for point in tuned["curves"][streams]]
        off = max(abs(ours / theirs - 1) for ours, theirs in zip(speeds, truth, strict=True))
        picked, peer = f"k = {best['k']}, {lost:.1%} slower", f"k = {truth.index(max(truth))}"
        table.add(f"Pick at load {streams}", picked, peer, "3%", lost <= 0.03)
        ours, theirs = (" ".join(f"{speed:.1f}" for speed in each) for each in (speeds, truth))
        table.add(f"Speeds at load {streams}", f"{ours}: within {off:.1%}", theirs, "10%", off <= 0.1)
    table.add("Launches", str(tuned["launches"]), "9", "3", tuned["launches"] <= 3)
    ours, theirs = tuned["seconds"], sum(each["seconds"] for each in swept)
    table.add("Time", duration(ours), duration(theirs), "a third", ours <= theirs / 3)
    return table


def compare(folder, pairs):
    lab = Lab(folder)

    def profile(name, step_seconds):
        path = folder / f"{name}.json"
        if not path.exists():
            server = lab.start("eagle3")
            server.set_fault(None, step_seconds=step_seconds)
            load = (
                "--concurrency",
                "1,2",
                "--output-tokens",
                16,
                "--long-context",
                256,
                "--load-seconds",
                90,
            )
            done = specwatch(
                "check",
                server.url,
                "--only",
                "accept-collapse",
                "--prompts",
                prompts_file(folder),
                *load,
                "--json",
            )
            assert done.returncode == 0, done.stderr
            path.write_text(done.stdout)
        return path

    same, slower = Counter(), Counter()
    try:
        for number in range(pairs):
            before, again = (profile(f"same-{each}", HELD_STEP_SECONDS) for each in (number, number + 1))
            same[specwatch("compare", before, again).returncode] += 1
            slow = profile(f"slow-{number}", HELD_STEP_SECONDS / 0.9)
            slower[specwatch("compare", before, slow).returncode] += 1
    finally:
        lab.stop()
    method = f"eagle3, with steps held to {HELD_STEP_SECONDS} s, and to what makes decoding 10% slower."
    table = Table("compare on real vLLM", method)
    for what, statuses, right, share in (("Passes itself", same, 0, 1), ("Finds 10%", slower, 1, 0.95)):
        figure = f"{statuses[right]} of {pairs}; {statuses[2]} could not tell"
        met = statuses[right] >= share * pairs
        table.add(what, figure, target=f"{share * 20:.0f} of 20", met=met, undersized=pairs < 20)
    return table


def _kept(path, measure, *arguments):
    if not path.exists():
        path.write_text(json.dumps(measure(*arguments)))
    return json.loads(path.read_text())


def _tune(scenario, folder):
    began = []
    options = ("--concurrency", ",".join(map(str, LOADS)), "--output-tokens", OUTPUT_TOKENS, "--json")
    done = tune_in_lab(scenario, folder, *options, on_start=lambda: began.append(time.monotonic()))
    assert done.returncode != 1 and done.stdout, done.stderr
    return json.loads(done.stdout) | {"seconds": time.monotonic() - began[0]}


def _bench(scenario, k, folder):
    lab = Lab(folder)
    try:
        server = lab.start(scenario, k=k)
        speeds = {streams: _bench_load(server.url, streams, folder) for streams in LOADS}
        # From when the lab was free.
        return {"speeds": speeds, "seconds": time.time() - _started(server)}
    finally:
        lab.stop()


def _started(server):
    return parse_page(httpx.get(f"{server.url}/metrics", trust_env=False).text).started


def _bench_load(url, streams, folder):
    """Tokens a second for each stream, over the replies that had the whole load beside them."""
    timed = 2 * len(PROMPTS) * ceil(streams / len(PROMPTS))
    # The first replies put the streams out of step, and the last keep the load up.
    lengths = [2 + number * OUTPUT_TOKENS // streams for number in range(streams)]
    lengths += [OUTPUT_TOKENS] * (timed + streams - 1)
    dataset, result = folder / "dataset.jsonl", folder / "result.json"
    lines = ({"prompt": prompt, "output_tokens": length} for prompt, length in zip(cycle(PROMPTS), lengths))
    dataset.write_text("".join(json.dumps(line) + "\n" for line in lines))
    flags = {
        "base-url": url,
        "dataset-name": "custom",
        "dataset-path": dataset,
        "custom-output-len": -1,
        "num-prompts": len(lengths),
        "max-concurrency": streams,
        "temperature": 0,
        "result-filename": result,
    }
    subprocess.run(
        [
            *(installed_python().with_name("vllm"), "bench", "serve"),
            *(f"--{name}={value}" for name, value in flags.items()),
            *("--skip-chat-template", "--disable-shuffle", "--save-result", "--save-detailed"),
        ],
        cwd=lab_folder(),
        env={**os.environ, **ENVIRONMENT, "PYTHONPATH": str(_only_pandas(folder))},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    figures, kept = json.loads(result.read_text()), slice(streams, streams + timed)
    assert not any(figures["errors"]), figures["errors"]
    return sum(length - 1 for length in figures["output_lens"][kept]) / sum(map(sum, figures["itls"][kept]))


def _only_pandas(folder):
    """vLLM reads a dataset with it, and the lab has none."""
    borrowed = folder / "borrowed"
    borrowed.mkdir(exist_ok=True)
    for spec in filter(None, map(find_spec, ("pandas", "dateutil", "pytz", "six"))):
        source = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
        if not (borrowed / source.name).exists():
            (borrowed / source.name).symlink_to(source)
    return borrowed


def main():
    def folder(text):
        Path(text).mkdir(parents=True, exist_ok=True)
        return Path(text).resolve()

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parsers = {each: commands.add_parser(each.__name__) for each in (simulated, sweep, compare)}
    parsers[simulated].add_argument("--servers", type=int, default=200)
    parsers[simulated].add_argument("--first-seed", type=int, default=1000)
    parsers[sweep].add_argument("scenario", choices=("eagle3", "dflash", "ngram"))
    parsers[compare].add_argument("--pairs", type=int, default=20)
    for measure, own in parsers.items():
        own.set_defaults(measure=measure)
        if measure is not simulated:
            own.add_argument("folder", type=folder)
    arguments = vars(parser.parse_args())
    print(arguments.pop("measure")(**arguments).markdown())


if __name__ == "__main__":
    main()
