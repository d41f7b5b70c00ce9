import pytest

from tests.lab.server import Lab, installed_python


@pytest.fixture(scope="session")
def lab_python():
    """The Python that has vLLM. A missing lab is an error: a skip would pass for a tested run."""
    return installed_python()


@pytest.fixture(scope="session")
def lab(lab_python, tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("lab"))
    yield lab
    lab.stop()
