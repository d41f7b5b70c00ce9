import pytest

from tests.render.watched import DEAD_DRAFTER, HEALTHY, fleet_in, watch


@pytest.fixture(scope="session")
def broken(tmp_path_factory):
    """A server that set its baseline while healthy, and restarted with a dead drafter."""
    return watch(fleet_in(tmp_path_factory.mktemp("broken")), "broken", HEALTHY, DEAD_DRAFTER)


@pytest.fixture(scope="session")
def healthy(tmp_path_factory):
    return watch(fleet_in(tmp_path_factory.mktemp("healthy")), "healthy", HEALTHY, seconds_each=20)


@pytest.fixture(scope="session")
def empty(tmp_path_factory):
    """A server that was never reached."""
    return watch(fleet_in(tmp_path_factory.mktemp("empty")), "empty", HEALTHY, seconds_each=0, stopped=True)
