from math import exp
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from specwatch.checks.statistics import Change, change_between

repeats = st.lists(st.floats(0.01, 1000), min_size=2, max_size=20)


@pytest.mark.parametrize(("freedom", "from_tables"), [(4, 2.776), (10, 2.228), (60, 2.0)])
def test_the_interval_is_students(freedom, from_tables):
    assert Change(0, 1, freedom).interval[1] == pytest.approx(from_tables, rel=0.03)


@given(repeats, repeats)
def test_swapping_the_sides_swaps_the_verdict(before, after):
    forth = change_between(before, after, higher_is_better=True).verdict(0.06)
    back = change_between(after, before, higher_is_better=True).verdict(0.06)

    assert back == {"worse": "better", "better": "worse"}.get(forth, forth)


@pytest.mark.parametrize("noise", [0.01, 0.1, 0.4])
def test_noise_alone_is_no_change_and_a_loss_is_never_the_same(noise):
    random = Random(noise)

    def verdicts(factor):
        draws = ([[exp(random.gauss(0, noise)) for _ in range(8)] for _ in "ab"] for _ in range(200))
        changes = (change_between(a, [factor * x for x in b], higher_is_better=True) for a, b in draws)
        return {change.verdict(0.06) for change in changes}

    assert verdicts(1) <= {"same", "too noisy"}
    assert verdicts(0.8) <= {"worse", "too noisy"}


def test_one_repeat_decides_nothing():
    assert change_between([10], [1], higher_is_better=True).verdict(0.06) == "too noisy"
