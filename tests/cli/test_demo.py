import re
import subprocess
import sys
from pathlib import Path

import pytest

from specwatch.simulator import Simulator
from tests.support.command import COMMAND, check, running, specwatch
from tests.support.inspecting import FAST
from tests.support.simulated import serving

ROOT = Path(__file__).parent.parent.parent


def assert_the_story_is_told(command=COMMAND, **options):
    done = specwatch("demo", "--once", "--hold", 0, "--port", 0, command=command, timeout=120, **options)

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("This vLLM is simulated")
    endings = re.findall(r"^(No regression found|Regressed: [\w, -]+)\.", done.stdout, re.MULTILINE)
    assert endings == ["No regression found", "Regressed: accept-collapse", "Regressed: block-blowup"]
    assert "hits land on 13824" in done.stdout


def test_it_shows_healthy_then_each_fault():
    assert_the_story_is_told()


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(source, tmp_path):
    def run(*command):
        subprocess.run(command, check=True, cwd=tmp_path)

    if source == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
        (package,) = tmp_path.glob("*.whl")
    else:
        package = f"git+{ROOT.as_uri()}"
    run(sys.executable, "-m", "venv", "venv")
    run(tmp_path / "venv/bin/pip", "install", "--quiet", "--no-compile", package)
    installed = {"command": [tmp_path / "venv/bin/specwatch"], "cwd": tmp_path}

    assert_the_story_is_told(**installed)
    with serving(Simulator(FAST)) as url:
        assert check(url, **installed).status == 0
        with running("serve", url, **installed) as sidecar:
            assert sidecar.http.get("/").status_code == 200
