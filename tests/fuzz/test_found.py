"""The fuzzer's seeds, and every input with which it has broken a reader."""

from pathlib import Path

import pytest

from tests.fuzz import targets

FOUND = [
    pytest.param(getattr(targets, path.name.partition("-")[0]), path.read_bytes(), id=path.name)
    for path in sorted(Path(__file__).parent.glob("found/*"))
]
SEEDS = [
    pytest.param(reader, seed, id=f"{reader.__name__}-{number}")
    for reader, seeds in targets.SEEDS.items()
    for number, seed in enumerate(seeds)
]


@pytest.mark.parametrize(("reader", "data"), SEEDS + FOUND)
def test_it_is_read_or_refused_and_raises_nothing_else(reader, data):
    reader(data)
