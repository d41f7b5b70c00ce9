from functools import partial

import pytest

from tests.layout.planner import plan_report


@pytest.fixture
def plan(tmp_path):
    return partial(plan_report, tmp_path)
