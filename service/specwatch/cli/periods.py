"""--since and --until."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import click

from specwatch_probes.errors import InputError

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def period_options(command: Callable[..., Any]) -> Callable[..., Any]:
    since = click.option(
        "--since",
        default="7d",
        show_default=True,
        metavar="WHEN",
        help="An age such as 90m, 12h, 30d or 2w, or a UTC date or time such as 2027-01-02T10:30.",
    )
    return since(click.option("--until", metavar="WHEN", help="The same.  [default: now]")(command))


def period(since: str, until: str | None) -> tuple[float, float]:
    """Unix times, not before 1970."""
    now = time.time()
    first, last = max(_moment(since, now), 0.0), _moment(until, now) if until else now
    if first >= last:
        raise InputError(f"--since {since} is not before {f'--until {until}' if until else 'now'}")
    return first, last


def _moment(text: str, now: float) -> float:
    if age := re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhdw])", text):
        return now - float(age[1]) * _UNIT_SECONDS[age[2]]
    try:
        stated = datetime.fromisoformat(text)
    except ValueError as error:
        raise InputError(f"{text!r} is neither an age such as 12h nor a date such as 2027-01-02") from error
    return stated.replace(tzinfo=stated.tzinfo or UTC).timestamp()
