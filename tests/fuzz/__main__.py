"""`python -m tests.fuzz [READER...] [--seconds N]`: atheris on each reader. What it finds goes in found/."""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["specwatch", "specwatch_probes"]):
    # These would otherwise be loaded later, and go uninstrumented.
    import_module("specwatch.cli.commands.plan")
    import_module("specwatch_probes.log.reader")
    from tests.fuzz.targets import SEEDS, model_config

READERS = {reader.__name__: reader for reader in SEEDS}
CONFIG_WORDS = re.findall(r'"(\w+)"', Path(import_module("specwatch.plan.model_config").__file__).read_text())
NUMBERS = (0, -1, 1, 2, 3, 4, 7, 64, 128, 512, 4096, 1 << 20, 1 << 70, 0.5, float("inf"), None, True)


def change_a_field(data, max_size, seed):
    """Changed bytes are hardly ever JSON, and would not get past the parser."""
    chance = random.Random(seed)
    try:
        config = dict(json.loads(data))
    except (ValueError, TypeError, RecursionError):
        return chance.choice(SEEDS[model_config])
    if chance.random() < 0.05:
        return atheris.Mutate(data, max_size)
    for _ in range(chance.randint(1, 4)):
        value = chance.choice(chance.choice((NUMBERS, NUMBERS, CONFIG_WORDS)))
        nested = {chance.choice(CONFIG_WORDS): value}
        key = chance.choice(chance.choice((CONFIG_WORDS, list(config) or CONFIG_WORDS)))
        config[key] = chance.choice((value, value, value, [value] * chance.randint(0, 3), nested))
    return json.dumps(config).encode()[:max_size]


def fuzz(reader, seconds):
    found = Path(__file__).parent / "found"
    found.mkdir(exist_ok=True)
    corpus = tempfile.mkdtemp(prefix="specwatch-corpus-")
    for number, seed in enumerate(SEEDS[reader]):
        Path(corpus, str(number)).write_bytes(seed)
    limits = [
        f"-max_total_time={seconds}",
        "-timeout=10",
        "-rss_limit_mb=3072",
        "-max_len=8192",
        "-len_control=0",
    ]
    words = [sys.argv[0], corpus, f"-artifact_prefix={found}/{reader.__name__}-", *limits]
    atheris.Setup(words, reader, **({"custom_mutator": change_a_field} if reader is model_config else {}))
    atheris.Fuzz()


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("readers", nargs="*", default=list(READERS))
parser.add_argument("--seconds", type=int, default=600)
arguments = parser.parse_args()
if len(arguments.readers) == 1:
    fuzz(READERS[arguments.readers[0]], arguments.seconds)
# The fuzzer ends its process, so each reader has its own.
for name in arguments.readers:
    subprocess.run([sys.executable, "-m", "tests.fuzz", name, f"--seconds={arguments.seconds}"], check=True)
