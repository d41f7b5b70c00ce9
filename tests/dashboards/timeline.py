"""Turns a story, told in phases, into a promtool test. A phase names all that fires at its end."""

from typing import NamedTuple

import yaml

from tests.support.programs import SHIPPED, output_of, program

FIRING = 'ALERTS{alertstate="firing"}'


class PerMinute(NamedTuple):
    """A counter. It starts again from 0 after any phase that lacks it."""

    growth: float


class Ago(NamedTuple):
    """A timestamp."""

    seconds: float


class Phase(NamedTuple):
    minutes: int
    series: dict
    firing: tuple[str, ...] = ()


def without(series, *fragments):
    kept = {name: value for name, value in series.items() if not any(part in name for part in fragments)}
    assert kept != series, f"no series has {fragments}"
    return kept


def run(folder, rule_file, stories, step=1):
    """`stories` maps a name to its phases. Samples and evaluations are `step` minutes apart."""
    document = {
        "rule_files": [str(SHIPPED / "prometheus/rules" / rule_file)],
        "evaluation_interval": f"{step}m",
        "tests": [_test(name, phases, step) for name, phases in stories.items()],
    }
    path = folder / "stories.yml"
    path.write_text(yaml.safe_dump(document))
    output_of(program("promtool"), "test", "rules", path)


def _test(story, phases, step):
    def expect(expr, minute, names):
        # promtool prints the expression of a failure, so the story's name rides along as a comment.
        return {
            "expr": f"{expr} # {story}",
            "eval_time": f"{minute - step}m",
            "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in names],
        }

    minute, expectations = 0, []
    for phase in phases:
        minute += phase.minutes
        expectations.append(expect(f"count by (alertname) ({FIRING})", minute, phase.firing))
    ever = {name for phase in phases for name in phase.firing}
    expectations.append(expect(f"group by (alertname) (count_over_time({FIRING}[{minute}m]))", minute, ever))
    names = {name for phase in phases for name in phase.series}
    return {
        "interval": f"{step}m",
        "input_series": [{"series": name, "values": " ".join(_values(name, phases, step))} for name in names],
        "promql_expr_test": expectations,
    }


def _values(name, phases, step):
    minute = total = 0
    for phase in phases:
        more = phase.minutes // step - 1
        match phase.series.get(name):
            case None:
                total = 0
                yield "stale" + " _" * more
            case PerMinute(growth):
                yield f"{total}+{growth * step}x{more}"
                total += growth * phase.minutes
            case Ago(seconds):
                yield f"{minute * 60 - seconds}+{step * 60}x{more}"
            case value:
                yield f"{value}+0x{more}"
        minute += phase.minutes
