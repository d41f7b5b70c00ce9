"""Input far past a limit is refused within a cap on memory and on CPU time."""

import resource

import pytest

from tests.support.bad_server import bad_server
from tests.support.command import specwatch
from tests.support.processes import free_port

MEMORY_BYTES, CPU_SECONDS = 400 << 20, 10


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def assert_refused(*arguments, cause="MiB"):
    done = specwatch(*arguments, preexec_fn=capped)

    assert done.returncode == 2, done.stderr
    assert len(done.stderr.splitlines()) == 1
    assert cause in done.stderr


@pytest.fixture
def huge(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        # Zeros at the very start of a log are a hole left by rotation, and no line.
        file.write(b"x")
        file.truncate(4 << 30)
    return tmp_path / "huge"


@pytest.mark.parametrize("option", ["--metrics", "--log", "--baseline", "--config", "--prompts", "plan"])
def test_a_file_of_one_endless_line(huge, option):
    url = [] if option in ("--metrics", "--log") else [f"127.0.0.1:{free_port()}"]

    assert_refused(*(["plan"] if option == "plan" else ["check", *url, option]), huge)


def test_a_key_file_of_one_endless_line(huge):
    assert_refused("check", f"127.0.0.1:{free_port()}", "--key-file", huge, cause="API key")


def test_an_endless_page():
    with bad_server(f"http://127.0.0.1:{free_port()}") as bad:
        assert_refused("check", f"{bad.url}/endless/on-all")


def test_a_config_whose_aliases_multiply(tmp_path):
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    (tmp_path / "bomb.yaml").write_text(f"a0: &a0 [x]\n{levels}servers: *a11\n")

    assert_refused("check", "--config", tmp_path / "bomb.yaml", cause="the config")
