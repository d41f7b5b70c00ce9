"""Rows of a parametrized test, each with its own `server`."""

import pytest


def case(scenario, *values, flags=(), in_ci=False):
    marks = [pytest.mark.scenario(scenario, *flags), *([] if in_ci else [pytest.mark.exhaustive])]
    words = [value for value in values[:1] if isinstance(value, str)]
    return pytest.param(
        *values, marks=marks, id="-".join([scenario, *words, *(flag.lstrip("-") for flag in flags[:1])])
    )
