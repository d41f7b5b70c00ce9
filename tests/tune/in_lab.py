"""`tune` on the lab's vLLM."""

import json
import os
from random import Random

from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS
from specwatch_probes.prompts.patterns import make_pattern
from tests.lab.scenarios import SCENARIOS
from tests.lab.server import ENVIRONMENT, HERE, installed_python, lab_folder, take_lock
from tests.support.command import specwatch

# The lab's heads can draft lists and counting, and no prose.
_random = Random(0)
PROMPTS = [
    *(make_pattern(name, _random, 1).prompt for name in ("words", "counting", "words")),
    BUILT_IN_PROMPTS[0].prompt,
]


def prompts_file(folder):
    path = folder / "prompts.jsonl"
    path.write_text("".join(json.dumps({"prompt": prompt}) + "\n" for prompt in PROMPTS))
    return path


def tune_in_lab(scenario, folder, *options, on_start=lambda: None):
    setup, fault = SCENARIOS[scenario], folder / "fault"
    fault.write_text(json.dumps([None, 0]))
    environment = {**ENVIRONMENT, "LAB_CHANGES": ",".join(setup.changes), "LAB_FAULT_FILE": fault}
    line = [
        *(f"{name}={value}" for name, value in environment.items()),
        *(installed_python(), "-P", HERE / "launch.py", "serve", *setup.arguments, "--enforce-eager"),
    ]
    with take_lock():
        on_start()
        own = {"cwd": lab_folder(), "env": {**os.environ, "TMPDIR": str(folder)}, "timeout": 3600}
        return specwatch("tune", "--prompts", prompts_file(folder), *options, "--", *line, **own)
