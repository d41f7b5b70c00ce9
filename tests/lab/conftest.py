import pytest

from tests.lab.server import Lab, installed_python


def pytest_configure(config):
    config.addinivalue_line("markers", "scenario(name, *flags): the test's `server`, or its first one")
    config.addinivalue_line("markers", "fatal: it ends its server, so it goes after the others of that one")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Tests of one server run in a row, from whichever file, so that they share its launch."""

    def server_of(item):
        mark = item.get_closest_marker("scenario")
        return mark.args if mark else (), bool(item.get_closest_marker("fatal"))

    items.sort(key=server_of)


@pytest.fixture(scope="session")
def lab_python():
    """The Python that has vLLM. A missing lab is an error: a skip would pass for a tested run."""
    return installed_python()


@pytest.fixture(scope="session")
def lab(lab_python, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.stop()


@pytest.fixture
def server(lab, request):
    return lab.start(*request.node.get_closest_marker("scenario").args)
