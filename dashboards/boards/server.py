"""One server in depth: the verdicts first, then the figures behind them."""

from grafana_foundation_sdk.builders import dashboard, stat, timeseries
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models.dashboard import DataTransformerConfig, ValueMap, ValueMappingResult

from dashboards.boards import panels
from dashboards.boards.panels import RATIO, WHOLE, chart, figure
from dashboards.boards.queries import Queries
from dashboards.promql import select, server_info
from dashboards.settings import SERVER_LABELS

UID = "specwatch-server"

_MATCHERS = [f'{label}="${label}"' for label in SERVER_LABELS]
_SERVER = Queries(", ".join(_MATCHERS))
_DASHED = panels.properties({"custom.lineStyle": common.LineStyle(fill="dash", dash=[8, 8])})
_PROBE_COLOURS = {
    "predictable": "blue",
    "prose": "green",
    "code": "orange",
    "structured": "purple",
    "sampled-prose": "yellow",
}
_BASELINE_NAMES = ValueMap({"0": ValueMappingResult("saved"), "1": ValueMappingResult("self-made")})


def build() -> dashboard.Dashboard:
    board = panels.board("specwatch / Server", UID, "Verdicts, speculation and prefix cache of one vLLM.")
    for position, label in enumerate(SERVER_LABELS):
        board.with_variable(panels.label_variable(label, select("specwatch_up", *_MATCHERS[:position])))
    board.annotation(
        dashboard.AnnotationQuery()
        .name("vLLM restarts")
        .datasource(panels.DATASOURCE)
        .icon_color("yellow")
        .expr(f"increase({_SERVER.series('server_restarts_total')}[$__rate_interval]) > 0")
        .step("15s")
        .title_format("vLLM restarted")
    )
    history = panels.verdict_timeline(
        "Checks over time",
        "A gap is time in which specwatch was not scraped.",
        _SERVER.verdicts(),
        "{{check}}",
    )
    rows: panels.Rows = {
        "Verdicts": [*_headlines(), history],
        "Speculation": _speculation(),
        "Prefix cache": _cache(),
        "What the probes cost": _probe_cost(),
    }
    panels.add_rows(board, rows)
    return board


def _headlines() -> list[stat.Panel]:
    return [
        panels.tiles(
            "Checks now",
            "A check is skipped when it does not apply, or when another one explains it. The status page "
            "has each finding's evidence and remedy.",
            f"max by (check) ({_SERVER.verdicts()})",
            "check",
        )
        .mappings(panels.VERDICT_NAMES)
        .color_mode(common.BigValueColorMode.BACKGROUND_SOLID)
        .text_mode(common.BigValueTextMode.VALUE_AND_NAME)
        .span(24),
        figure(
            "Model",
            "As vLLM names it.",
            server_info(_SERVER.selector),
            legend="{{model}}, vLLM {{vllm_version}}",
        )
        .text_mode(common.BigValueTextMode.NAME)
        .span(8),
        figure("Draft length", "Tokens drafted per step (k).", _SERVER.series("draft_length_tokens")),
        figure(
            "Baseline",
            "A self-made baseline is this server's first healthy rounds. A saved one came from a file.",
            _SERVER.series("baseline_self_made"),
        ).mappings([_BASELINE_NAMES]),
        figure(
            "Since vLLM started",
            "A restart empties the prefix cache.",
            f"time() - {_SERVER.series('server_start_timestamp_seconds')}",
            unit="s",
        ),
        figure(
            "Since the last probe",
            "Verdicts are as old as this.",
            f"time() - {_SERVER.series('last_probe_timestamp_seconds')}",
            unit="s",
        ),
    ]


def _probes_against_baseline() -> timeseries.Panel:
    panel = chart(
        "Accept length of probes, against the baseline",
        "The prompts never change, so a fall here comes from the server.",
        {
            "{{probe}}": _SERVER.series("probe_accept_length"),
            "{{probe}} baseline": _SERVER.series("baseline_accept_length"),
        },
    )
    # A probe and its baseline share a colour.
    for probe, colour in _PROBE_COLOURS.items():
        style = panels.properties({"color": {"mode": "fixed", "fixedColor": colour}})
        panel.override_by_regexp(f"/^{probe}( baseline)?$/", style)
    return panel.override_by_query("B", _DASHED)


def _by_position(title: str, description: str, expr: str) -> timeseries.Panel:
    # Prometheus sorts series by their labels as text, so one digit gets a zero, which the legend drops again.
    padded = f'label_replace({expr}, "position", "0$1", "position", "([0-9])")'
    unpadded = DataTransformerConfig("renameByRegex", options={"regex": "0([0-9])", "renamePattern": "$1"})
    return (
        chart(title, description, {"{{position}}": padded}, unit=RATIO).max(1).with_transformation(unpadded)
    )


def _speculation() -> list[timeseries.Panel]:
    drafts = f"({_SERVER.rate('user_drafts')} > 0)"
    return [
        chart(
            "Accept length of users",
            "Tokens per step, without probes. It follows the traffic, so a fall alone is no fault.",
            {
                "users": _SERVER.accept_length(),
                "most possible": f"1 + {_SERVER.series('draft_length_tokens')}",
            },
        ).override_by_query("B", _DASHED),
        _probes_against_baseline(),
        _by_position(
            "Acceptance by position: users",
            "The share of steps in which the draft token at each position, counted from 0, was accepted.",
            f"{_SERVER.rate('user_position_accepted_tokens')} / ignoring (position) group_left () {drafts}",
        ),
        _by_position(
            "Acceptance by position: predictable text",
            "A healthy drafter stays high at every position. A cliff shows where it stops working.",
            _SERVER.series("probe_position_acceptance_ratio"),
        ),
        chart(
            "Speed-up for users",
            "Their decode speed, over that of a baseline without speculation at the same load. Under 1, it "
            "loses. It is shown only with such a baseline.",
            {"speed-up": _SERVER.series("speculation_speedup_ratio")},
        ).span(24),
    ]


def _cache() -> list[timeseries.Panel]:
    sizes = "specwatch_(reported|attention|scheduler)_block_size_tokens"
    blocks = select("", f'__name__=~"{sizes}"', _SERVER.selector)
    lost = _SERVER.series("request_lost_tokens")
    return [
        chart(
            "Hit rate of users",
            "The share of prompt tokens that came from the cache, without specwatch's probes.",
            {"users": _SERVER.hit_rate()},
            unit=RATIO,
        ).max(1),
        chart(
            "Hit alignment against the block",
            "Hits round down to a multiple of the hit alignment, which vLLM's own metrics do not show. "
            "The scheduler block size appears when specwatch follows the log.",
            {
                "hit alignment": _SERVER.series("hit_alignment_tokens"),
                "{{block}} block": f'label_replace({blocks}, "block", "$1", "__name__", "{sizes}")',
            },
            unit=WHOLE,
        ).override_by_query("B", _DASHED),
        chart(
            "Tokens lost per request",
            "Cached tokens that are computed again because the hit was rounded down.",
            {"per request": lost},
            unit=WHOLE,
        ),
        chart(
            "Prompt tokens computed per second",
            "The prefill work for users, and the part of it that rounding hits down is estimated to cause.",
            {
                "computed": f"{_SERVER.rate('user_prompt_tokens')} - {_SERVER.rate('user_cached_tokens')}",
                "lost to hit alignment": f"{lost} * {_SERVER.rate('user_requests')}",
            },
            unit="short",
        ),
    ]


def _probe_cost() -> list[timeseries.Panel]:
    def hourly(counter: str) -> str:
        return f"increase({_SERVER.series(f'probe_{counter}_total')}[1h])"

    charts = [
        chart(
            "Time with a probe in flight",
            "The share of the past hour, by kind of probe.",
            {"{{kind}}": f"{hourly('duration_seconds')} / 3600 > 0"},
            unit=RATIO,
        ),
        chart(
            "Probe tokens",
            "In the past hour.",
            {"prompt": f"sum({hourly('prompt_tokens')})", "output": f"sum({hourly('output_tokens')})"},
            unit="short",
        ),
        chart(
            "Probe runs",
            "In the past hour. A failed probe got no usable answer; it is not a finding.",
            {"runs": f"sum({hourly('runs')})", "failed": f"sum({hourly('failures')})"},
        ).decimals(0),
    ]
    return [panel.span(8) for panel in charts]
