"""The kinds of panel and variable that both dashboards use, styled once."""

from collections.abc import Mapping, Sequence
from itertools import count
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import common as options
from grafana_foundation_sdk.builders import dashboard, prometheus, stat, statetimeline, table, timeseries
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards.boards.queries import VERDICTS, rank

DATASOURCE = common.DataSourceRef(type_val="prometheus", uid="${datasource}")
# Unit `locale` writes 13,824 in full, where the default would round it to 13.8 K.
WHOLE = "locale"
RATIO = "percentunit"
NOT_MEASURED = "not measured"

VERDICT_NAMES: list[model.ValueMapping] = [
    model.ValueMap(
        {str(rank(name)): model.ValueMappingResult(name, colour) for name, colour in VERDICTS.items()}
    )
]

Rows = Mapping[str, Sequence[stat.Panel | statetimeline.Panel | table.Panel | timeseries.Panel]]


class Column(NamedTuple):
    expr: str
    # Grafana's field options, such as `unit`.
    style: Mapping[str, object]


def board(title: str, uid: str, description: str) -> dashboard.Dashboard:
    others = dashboard.DashboardLink("specwatch").type(model.DashboardLinkType.DASHBOARDS)
    return (
        dashboard.Dashboard(title)
        .uid(uid)
        .description(description)
        .tags(["specwatch"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.tags(["specwatch"]).keep_time(True))
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
    )


def add_rows(board: dashboard.Dashboard, rows: Rows) -> None:
    ids = count(1)
    for title, members in rows.items():
        board.with_row(dashboard.Row(title).id(next(ids)))
        for panel in members:
            board.with_panel(panel.id(next(ids)))


def label_variable(label: str, series: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .label(label.capitalize())
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def properties(style: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in style.items()]


def _query(expr: str, position: int = 0) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ascii_uppercase[position]).expr(expr)


def _plain_colour() -> dashboard.FieldColor:
    """Grafana's default is green, which would make any figure, or none, look healthy."""
    return dashboard.FieldColor().mode(model.FieldColorModeId.FIXED).fixed_color("text")


def figure(title: str, description: str, expr: str, *, unit: str = WHOLE, legend: str = "") -> stat.Panel:
    return _stat(title, description, _query(expr).legend_format(legend), unit)


def tiles(title: str, description: str, expr: str, label: str) -> stat.Panel:
    """One for each value of the label. They are sorted here, since Prometheus answers in any order."""
    return (
        _stat(title, description, _query(expr).format(PromQueryFormat.TABLE), WHOLE)
        .reduce_options(options.ReduceDataOptions().values(True).calcs([]))
        .with_transformation(model.DataTransformerConfig("sortBy", options={"sort": [{"field": label}]}))
    )


def _stat(title: str, description: str, query: prometheus.Dataquery, unit: str) -> stat.Panel:
    # An instant query, so that a series that has gone does not show its last value.
    return (
        stat.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .with_target(query.instant())
        .reduce_options(options.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(common.BigValueGraphMode.NONE)
        .color_scheme(_plain_colour())
        .unit(unit)
        .no_value(NOT_MEASURED)
        .span(4)
        .height(4)
    )


def chart(title: str, description: str, lines: Mapping[str, str], *, unit: str = "none") -> timeseries.Panel:
    """`lines` maps each legend to its query."""
    panel = (
        timeseries.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .legend(options.VizLegendOptions().show_legend(True))
        .tooltip(
            options.VizTooltipOptions()
            .mode(common.TooltipDisplayMode.MULTI)
            .sort(common.SortOrder.DESCENDING)
        )
        .line_width(2)
        .unit(unit)
        .min(0)
        .no_value(NOT_MEASURED)
        .span(12)
        .height(8)
    )
    for position, (legend, expr) in enumerate(lines.items()):
        panel.with_target(_query(expr, position).range().legend_format(legend))
    return panel


def verdict_timeline(title: str, description: str, expr: str, legend: str) -> statetimeline.Panel:
    return (
        statetimeline.Panel()
        .title(title)
        .description(description)
        .datasource(DATASOURCE)
        .with_target(_query(expr).range().legend_format(legend))
        .mappings(VERDICT_NAMES)
        .color_scheme(_plain_colour())
        .legend(options.VizLegendOptions().show_legend(False))
        .fill_opacity(80)
        .line_width(0)
        .span(24)
        .height(9)
    )


def listing(
    title: str, description: str, labels: Sequence[str], columns: Mapping[str, Column]
) -> table.Panel:
    """A table of `labels`, then one column for each query. Rows that agree on their labels are merged."""
    panel = table.Panel().title(title).description(description).datasource(DATASOURCE).span(24).height(9)
    names = {}
    for position, (name, column) in enumerate(columns.items()):
        panel.with_target(_query(column.expr, position).instant().format(PromQueryFormat.TABLE))
        panel.override_by_name(name, properties(column.style))
        # Grafana adds the query's letter only when there are several.
        names[f"Value #{ascii_uppercase[position]}" if len(columns) > 1 else "Value"] = name
    layout = {
        "excludeByName": {"Time": True},
        "indexByName": {field: position for position, field in enumerate([*labels, *names])},
        "renameByName": names,
    }
    return (
        panel.color_scheme(_plain_colour())
        .filterable(True)
        .with_transformation(model.DataTransformerConfig("merge", options={}))
        .with_transformation(model.DataTransformerConfig("organize", options=layout))
    )
