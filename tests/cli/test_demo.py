import re

import pytest

from tests.support.command import specwatch


@pytest.mark.slow
def test_it_shows_healthy_then_each_fault():
    done = specwatch("demo", "--once", "--hold", 0, "--port", 0, timeout=120)

    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("This vLLM is simulated")
    endings = re.findall(r"^(No regression found|Regressed: [\w, -]+)\.", done.stdout, re.MULTILINE)
    assert endings == ["No regression found", "Regressed: accept-collapse", "Regressed: block-blowup"]
    assert "hits land on 13824" in done.stdout
    assert not re.search(r"^Hit rate +0\.0%", done.stdout.partition("A patch")[0], re.MULTILINE)
