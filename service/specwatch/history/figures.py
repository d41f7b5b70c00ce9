"""The figures that the history keeps, and how each is judged and shown."""

from typing import NamedTuple

from specwatch.model.report import PREDICTABLE, Measured
from specwatch.model.result import CheckId, ProbeKind

PROBE_PREFIX = "accept_length:"
PROBE_ACCEPT_LENGTH, FIXED_ACCEPT_LENGTH = PROBE_PREFIX + PREDICTABLE, "fixed_accept_length"
SPEED_ALONE, SPEED_SHARED = "tokens_per_second:alone", "tokens_per_second:shared"
HIT_ALIGNMENT = "hit_alignment"
USERS_ACCEPT_LENGTH, USERS_HIT_RATE = "users_accept_length", "users_hit_rate"


class Figure(NamedTuple):
    title: str
    # The format of a value.
    form: str
    # None for users' traffic.
    probe: ProbeKind | None
    # The least noise of one measurement and the smallest step, as fractions. An exact figure has neither.
    least_noise: float = 0.0
    least_step: float = 0.0
    # The check whose findings are falls of this figure.
    check: CheckId | None = None
    follows_traffic: bool = False
    # The drafts or prompt tokens that users' traffic needs before it says anything.
    least_volume: int = 0


_FIGURES = {
    # It rests on as few as eight steps, one of which may accept nothing by chance.
    PROBE_ACCEPT_LENGTH: Figure(
        "Accept length, predictable text", ".2f", "cold", 0.15, 0.1, "accept-collapse"
    ),
    FIXED_ACCEPT_LENGTH: Figure(
        "Accept length, fixed prompts", ".2f", "fixed", 0.02, 0.06, "accept-regression"
    ),
    SPEED_ALONE: Figure("Tokens a second, alone", ",.1f", "fixed", 0.05, 0.15, "slowdown"),
    SPEED_SHARED: Figure("Tokens a second, beside users", ",.1f", "fixed", 0.05, 0.15, "slowdown", True),
    HIT_ALIGNMENT: Figure("Hit alignment, tokens", ",.0f", "grid"),
    USERS_ACCEPT_LENGTH: Figure("Accept length, users", ".2f", None, 0.03, 0.25, None, True, 100),
    USERS_HIT_RATE: Figure("Hit rate, users", ".1%", None, 0.01, 0.08, None, True, 2_000),
}


def describe(name: str) -> Figure:
    prompt = name.removeprefix(PROBE_PREFIX)
    return _FIGURES.get(name) or Figure(f"Accept length, {prompt} prompt", ".2f", "fixed", 0.03, 0.06)


def fixed_prompt(name: str) -> str | None:
    """The fixed prompt that this figure is of, if it is of one."""
    is_one = name.startswith(PROBE_PREFIX) and name != PROBE_ACCEPT_LENGTH
    return name.removeprefix(PROBE_PREFIX) if is_one else None


def figures_of(measured: Measured) -> dict[str, float | None]:
    return {
        USERS_ACCEPT_LENGTH: measured.accept_length,
        USERS_HIT_RATE: measured.hit_rate,
        HIT_ALIGNMENT: measured.hit_alignment,
        **{PROBE_PREFIX + name: length for name, length in measured.probe_accept_length.items()},
    }
