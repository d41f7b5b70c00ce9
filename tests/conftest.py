import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """Public logs, metrics and configs. They belong to other people, so they live outside the project."""
    folder = os.environ.get("SPECWATCH_SAMPLES")
    if not folder:
        pytest.skip("SPECWATCH_SAMPLES does not name a folder of public sample files")
    return Path(folder)


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.delenv("VLLM_API_KEY", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
