"""A program that takes a `vllm serve` line and serves a simulator. It notes its words and processes."""

import argparse
import json
import os
import subprocess
import sys
from dataclasses import replace

import uvicorn

from specwatch.simulator import Profile, Simulator
from specwatch.simulator.app import create_app

parser = argparse.ArgumentParser()
for flag in ("--host", "--port", "--speculative-config", "--api-key", "--ends-with"):
    parser.add_argument(flag)
given, _ = parser.parse_known_args()
worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
with open(os.environ["LAUNCHES"], "a") as notes:
    print(json.dumps({"words": sys.argv[1:], "processes": [os.getpid(), worker.pid]}), file=notes)
if given.ends_with:
    sys.exit(given.ends_with)

profile = Profile(method=None, step_seconds=0.002, prefill_tokens_per_second=2e6, api_key=given.api_key)
if config := json.loads(given.speculative_config or "null"):
    k = config["num_speculative_tokens"]
    schedule = tuple(
        (first, each) for first, _, each in config.get("num_speculative_tokens_per_batch_size", ())
    )
    profile = replace(
        profile, method=config["method"], k=k, k_under_load=schedule, step_seconds=0.002 * (1 + k / 10)
    )
uvicorn.run(create_app(Simulator(profile)), host=given.host, port=int(given.port), log_level="critical")
