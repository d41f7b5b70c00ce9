"""Healthy servers on which the benchmark once found a false alarm."""

import pytest

from tests.benchmarks.healthy import watch_life


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "days"),
    [
        (200_112, 1),
        *(pytest.param(*each, marks=pytest.mark.exhaustive) for each in ((300_074, 4), (400_041, 3))),
    ],
    ids=["a dropped block", "four unlucky runs of one prompt", "a load that rose as a baseline round ended"],
)
def test_it_stays_quiet(seed, days):
    assert watch_life(days, seed).turns_to("regressed") == []
