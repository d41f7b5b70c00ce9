"""Every server at a glance, the worst first."""

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.models import dashboard as model

from dashboards.boards import panels, server
from dashboards.boards.panels import RATIO, WHOLE, Column, chart, figure
from dashboards.boards.queries import VERDICTS, Queries, rank
from dashboards.promql import SERVER, server_info
from dashboards.settings import SERVER_LABELS

UID = "specwatch-fleet"

_FLEET = Queries('job=~"$job"')
_REPLICA = "{{instance}} {{server}}"
_PREDICTABLE = _FLEET.series("probe_accept_length", 'probe="predictable"')
_VERDICT_CELL = {"mappings": panels.VERDICT_NAMES, "custom.cellOptions": {"type": "color-text"}}


def build() -> dashboard.Dashboard:
    board = panels.board("specwatch / Fleet", UID, "The verdict and main figures of every watched vLLM.")
    every_job = model.VariableOption(text="All", value="$__all")
    board.with_variable(
        panels.label_variable("job", "specwatch_up").multi(True).include_all(True).current(every_job)
    )
    history = panels.verdict_timeline(
        "Verdicts over time", "The worst check of each server.", _FLEET.worst_verdict(), _REPLICA
    )
    panels.add_rows(
        board,
        {"Verdicts": [*_counts(), _servers(), _findings(), history], "Replicas side by side": _charts()},
    )
    return board


def _counts() -> list[stat.Panel]:
    def alarming(panel: stat.Panel, colour: str) -> stat.Panel:
        steps = [model.Threshold(color="text"), model.Threshold(1, colour)]
        return panel.thresholds(
            dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps)
        ).color_scheme(dashboard.FieldColor().mode(model.FieldColorModeId.THRESHOLDS))

    worst = _FLEET.worst_verdict()
    by_verdict = [
        alarming(
            figure(
                verdict.capitalize(),
                f"Servers whose worst check is {verdict}.",
                f"sum({worst} == bool {rank(verdict)})",
            ),
            VERDICTS[verdict],
        )
        for verdict in ("regressed", "suspected", "unknown", "waived", "ok")
    ]
    unseen = figure(
        "Sidecars down",
        "specwatch targets that Prometheus cannot scrape. Their servers are in no other count.",
        f"sum(up{{{_FLEET.selector}}} == bool 0)",
    )
    return [*by_verdict, alarming(unseen, "red")]


def _linked(panel: table.Panel) -> table.Panel:
    variables = "&".join(f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in SERVER_LABELS)
    url = f"/d/{server.UID}?{variables}&${{datasource:queryparam}}&${{__url_time_range}}"
    link = panels.properties({"links": [{"title": "Open this server", "url": url}]})
    worst_first = options.TableSortByFieldState().display_name("Verdict").desc(True)
    return panel.override_by_name("instance", link).sort_by([worst_first])


def _servers() -> table.Panel:
    def column(expr: str, unit: str, decimals: int) -> Column:
        return Column(f"max by ({SERVER}) ({expr})", {"unit": unit, "decimals": decimals})

    # A server that never answered has no model, and must still be listed.
    worst = _FLEET.worst_verdict()
    named = f"{worst} * on ({SERVER}) group_left (model, vllm_version) {server_info(_FLEET.selector)}"
    columns = {
        "Verdict": Column(f"{named} or on ({SERVER}) {worst}", _VERDICT_CELL),
        "k": column(_FLEET.series("draft_length_tokens"), WHOLE, 0),
        "Accept: predictable": column(_PREDICTABLE, "none", 2),
        "Accept: users": column(_FLEET.accept_length("5m"), "none", 2),
        "Hit rate": column(_FLEET.hit_rate("5m"), RATIO, 0),
        "Hit alignment": column(_FLEET.series("hit_alignment_tokens"), WHOLE, 0),
        "Lost per request": column(_FLEET.series("request_lost_tokens"), WHOLE, 0),
    }
    description = "Users' figures are of the last 5 minutes. Click an instance to see its server in depth."
    labels = [*SERVER_LABELS, "model", "vllm_version"]
    return _linked(panels.listing("Servers", description, labels, columns).no_value("-"))


def _findings() -> table.Panel:
    check = f"{SERVER}, check"
    causes = f"group by ({check}, cause) ({_FLEET.series('finding_severity')})"
    verdict = Column(f"{causes} * on ({check}) group_left () {_FLEET.verdicts()}", _VERDICT_CELL)
    panel = panels.listing(
        "Findings",
        "What is regressed, suspected or waived now. Unknown checks are counted above.",
        [*SERVER_LABELS, "check", "cause"],
        {"Verdict": verdict},
    )
    return _linked(panel.no_value("No findings reported").height(6))


def _charts() -> list[timeseries.Panel]:
    fixed = _FLEET.series("probe_accept_length", 'probe!="predictable"')
    lost = f"{_FLEET.series('request_lost_tokens')} * {_FLEET.rate('user_requests')}"
    return [
        chart(
            "Accept length on fixed prompts",
            "The mean over the prompts. Replicas with the same model and k should agree.",
            {_REPLICA: f"avg by ({SERVER}) ({fixed})"},
        ),
        chart("Accept length of users", "It follows the traffic.", {_REPLICA: _FLEET.accept_length()}),
        chart("Hit rate of users", "It follows the traffic.", {_REPLICA: _FLEET.hit_rate()}, unit=RATIO).max(
            1
        ),
        chart(
            "Tokens lost to hit alignment per second",
            "Cached tokens that are computed again because hits are rounded down.",
            {_REPLICA: lost},
            unit="short",
        ),
    ]
