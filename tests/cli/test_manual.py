"""Runs the commands of the README and the tutorial, against a simulated vLLM."""

import json
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace

import pytest

from specwatch.cli import COMMANDS
from specwatch.simulator import Simulator
from tests.audit.backfill import backfill, prometheus
from tests.audit.history import DAY, History
from tests.lab.models import MODELS
from tests.support.command import running, specwatch
from tests.support.inspecting import FAST
from tests.support.processes import free_port, wait_until
from tests.support.programs import ROOT
from tests.support.simulated import serving

pytestmark = pytest.mark.programs

# CI itself runs the first, and the test of an installed package the second.
RUN_ELSEWHERE = ("make test", "pip install .")


def commands(page):
    blocks = re.findall(r"^```(?:sh|console)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    typed = (
        re.findall(r"^\$ (.*)" if "\n$ " in f"\n{block}" else r"^(.+)", block, re.MULTILINE)
        for block in blocks
    )
    lines = [shlex.split(line, comments=True) for block in typed for line in block]
    assert all(words[0] == "specwatch" or " ".join(words) in RUN_ELSEWHERE for words in lines), lines
    return [words[1:] for words in lines if words[0] == "specwatch"]


def with_addresses(words, addresses):
    return [addresses.get(word, word) for word in words]


def assert_the_readme_runs(folder, command):
    for name, model in {"target": "hybrid", "drafter": "drafter-matched"}.items():
        (folder / name).mkdir()
        (folder / name / "config.json").write_text(json.dumps(MODELS[model]))
    backfill(folder, History(DAY, pods=3).series())
    with serving(Simulator(replace(FAST, step_seconds=0.002))) as url, prometheus(folder) as source:
        addresses = {"localhost:8000": url, "localhost:9090": source}
        for name, *words in (with_addresses(each, addresses) for each in commands("README.md")):
            if name in ("serve", "demo"):
                with running(name, *words, command=command, cwd=folder) as sidecar:
                    wait_until(lambda: sidecar.value("specwatch_up"))
                    assert sidecar.http.get("/").is_success and sidecar.http.get("/docs/alerts.md").is_success
                continue
            if "vllm" in words:
                program = (
                    f"LAUNCHES={folder / 'launches'}",
                    sys.executable,
                    ROOT / "tests/tune/fake_vllm.py",
                )
                words[words.index("vllm") : words.index("vllm") + 1] = program
                words[:0] = ("--concurrency", "1,2", "--output-tokens", 32, "--load-seconds", 1, "--max-k", 3)
            words += (
                ("--load-seconds", 2, "--output-tokens", 16)
                if name == "check" and "--concurrency" in words
                else ()
            )
            done = specwatch(name, *words, command=command, cwd=folder)
            # Speeds on a shared machine may differ from run to run.
            is_timed = name in ("compare", "tune")
            assert done.stdout and "Traceback" not in done.stderr and (is_timed or not done.returncode), (
                name,
                done,
            )
    for name in ("report", "baseline", "quarantine"):
        assert specwatch(name, command=command, cwd=folder).returncode == 0


def test_a_wheel_of_a_fresh_clone_runs_every_command_elsewhere(tmp_path):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    run("git", "clone", "--quiet", ROOT, "clone")
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, "clone")
    shutil.rmtree(tmp_path / "clone")
    run(sys.executable, "-m", "venv", "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))

    assert_the_readme_runs(tmp_path, [tmp_path / "venv/bin/specwatch"])
    assert {words[0] for words in commands("README.md")} | {"report", "baseline", "quarantine"} == set(
        COMMANDS
    )


def test_the_tutorial(tmp_path):
    port = free_port()
    lines = [
        with_addresses(each, {"localhost:8000": f"localhost:{port}", "8000": port})
        for each in commands("docs/tutorial.md")
    ]
    statuses = []
    with ExitStack() as demo:
        for name, *words in lines:
            if name == "demo":
                demo.close()
                demo.enter_context(running(name, *words))
            elif name == "serve":
                with running(name, *words, cwd=tmp_path) as sidecar:
                    wait_until(lambda sidecar=sidecar: "regressed" in sidecar.states().values())
            else:
                statuses.append(specwatch(name, *words, cwd=tmp_path).returncode)

    assert statuses == [0, 1, 0, 1, 0]
