import inspect
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import virtual_time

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
    monkeypatch.delenv("VLLM_URL", raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def no_error_of_our_own(caplog):
    """A monitor survives its own exceptions, which would otherwise let a test pass over one."""
    yield
    logged = [
        record for record in caplog.get_records("call") if record.name == "specwatch" and record.exc_info
    ]
    assert not logged, caplog.text


def pytest_pyfunc_call(pyfuncitem):
    """An async test runs in virtual time."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    virtual_time.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True
