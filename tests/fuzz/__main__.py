"""`python -m tests.fuzz [READER...] [--seconds N]`: atheris on each reader. What it finds goes in found/."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["specwatch", "specwatch_probes"]):
    import specwatch_probes.log.reader  # noqa: F401
    from tests.fuzz.targets import SEEDS

READERS = {reader.__name__: reader for reader in SEEDS}


def fuzz(reader, seconds):
    found = Path(__file__).parent / "found"
    found.mkdir(exist_ok=True)
    corpus = tempfile.mkdtemp(prefix="specwatch-corpus-")
    for number, seed in enumerate(SEEDS[reader]):
        Path(corpus, str(number)).write_bytes(seed)
    limits = [f"-max_total_time={seconds}", "-timeout=10", "-rss_limit_mb=1024", "-max_len=8192"]
    atheris.Setup([sys.argv[0], corpus, f"-artifact_prefix={found}/{reader.__name__}-", *limits], reader)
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
