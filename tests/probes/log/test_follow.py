import gzip
from contextlib import closing

import pytest

from specwatch_probes.errors import InputError
from specwatch_probes.log.follow import LogFollower
from tests.support import logs
from tests.support.logs import as_bytes, facts_of

WINDOW = as_bytes(logs.window())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "vllm.log"


@pytest.fixture
def follower(path):
    with closing(LogFollower(path)) as follower:
        yield follower


@pytest.fixture
def serving(path, follower):
    path.write_bytes(as_bytes(logs.start()) + WINDOW)
    assert follower.poll().windows == 1


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "no line of vLLM's"),
        (gzip.compress(WINDOW, mtime=0), "gzip"),
        (WINDOW.decode().encode("utf-16"), "UTF-16"),
    ],
    ids=["missing", "empty", "gzip", "utf-16"],
)
def test_names_what_is_wrong_with_the_file_until_it_is_mended(path, follower, content, cause):
    if content is not None:
        path.write_bytes(content)
    for _ in range(2):
        with pytest.raises(InputError, match=cause):
            follower.poll()
    path.write_bytes(WINDOW)
    assert follower.poll().windows == 1


def test_each_poll_equals_a_reading_of_the_whole_file(path, follower):
    data = as_bytes(logs.start() + logs.window() * 2 + logs.crash("page-unify"))
    for at in range(0, len(data), 97):
        append(path, data[at : at + 97])
        assert follower.poll() == facts_of(data[: at + 97])


def test_reads_only_what_is_new(path, follower):
    path.write_bytes(as_bytes(logs.start() + logs.window() * 20))
    follower.poll()
    with path.open("r+b") as file:
        file.write(as_bytes(logs.start("0.99.0")))
    append(path, WINDOW)
    facts = follower.poll()
    assert (facts.version, facts.windows) == ("0.32.0", 21)


def test_follows_a_rename_and_loses_no_line(path, follower, serving):
    old = path.rename(path.with_suffix(".1"))
    append(old, WINDOW)
    assert follower.poll().windows == 2
    path.touch()
    follower.poll()
    append(old, WINDOW)
    append(path, WINDOW)
    facts = follower.poll()
    assert (facts.windows, facts.scheduler_block_size) == (4, 13824)


@pytest.mark.parametrize(("hole", "count"), [(0, 1), (0, 50), (5000, 1)])
def test_follows_a_truncation_even_when_the_file_has_grown_back(path, follower, serving, hole, count):
    path.write_bytes(bytes(hole) + WINDOW * count)
    facts = follower.poll()
    assert (facts.windows, facts.scheduler_block_size) == (1 + count, 13824)


def test_a_restart_over_the_same_file_is_a_new_start(path, follower, serving):
    path.write_bytes(as_bytes(logs.start("0.33.0")))
    facts = follower.poll()
    assert (facts.version, facts.windows, facts.starts) == ("0.33.0", None, 2)


def test_refuses_what_is_no_file(path, follower):
    path.mkdir()
    with pytest.raises(InputError, match="not a regular file"):
        follower.poll()
