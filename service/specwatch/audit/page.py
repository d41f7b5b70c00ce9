"""An audit as one HTML file, with each pod against its peers."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from specwatch.audit.comparison import Comparison
from specwatch.audit.deployment import Deployment, Pod, moment
from specwatch.audit.outcome import Audit
from specwatch.audit.terminal import explained, listed, notes
from specwatch.audit.tracks import middle
from specwatch.render.axes import Tick, TimeAxis
from specwatch.render.charts import Chart, Point, Series, Timeline
from specwatch.render.rendering import REPORT_POLICY, render

# Points on a line, and pods that get charts. The rest are rows.
MOST_POINTS, MOST_CHARTED = 150, 200


def as_html(audit: Audit, deployments: Sequence[Deployment]) -> str:
    pods = {(pod.name, *sorted(pod.labels.items())): (pod, each) for each in deployments for pod in each.pods}
    axis = TimeAxis.fitted(min(server.first_seen for server in audit.servers), audit.until)
    lines: dict[Comparison, Series] = {}

    def chart(title: str, pod: Pod, comparison: Comparison, bottom: float | None) -> Chart:
        if comparison not in lines:
            fleet = ((step, comparison.fleet.at(step)) for step in sorted(comparison.fleet.by_step))
            lines[comparison] = _series("Median of all pods", "probe", fleet, comparison, axis)
        tracks = [track for each in pod.processes if (track := comparison.tracks.get(each))]
        cells = (cell for track in tracks for cell in zip(track.lasts, track.values, strict=True))
        starts = [each.started for each in pod.processes if each.started and each.started > axis.first]
        timeline = Timeline(axis, [Tick(axis.place(at), moment(at)) for at in starts])
        own = _series("This pod", "users", cells, comparison, axis)
        return timeline.lines(title, "Users' traffic", [lines[comparison], own], [], bottom)

    charts = []
    for server in audit.servers[:MOST_CHARTED]:
        pod, deployment = pods[server.name, *sorted(server.labels.items())]
        accepted = chart("Accept length", pod, deployment.drafting, 1.0)
        charts.append([accepted, chart("Hit rate", pod, deployment.caching, None)])
    findings = [
        (entry[0][1], listed([server.name for server, _ in entry]), explained(entry))
        for entry in audit.findings()
    ]
    return render(
        "audit.html",
        policy=REPORT_POLICY,
        audit=audit,
        period=f"{moment(audit.since)} to {moment(audit.until)}",
        findings=findings,
        notes=list(notes(audit)),
        charts=charts,
    )


def _series(
    label: str, colour: str, cells: Iterable[tuple[int, float]], comparison: Comparison, axis: TimeAxis
) -> Series:
    step = comparison.step
    runs: list[list[Point]] = [[]]
    width = max(int(axis.span / MOST_POINTS / step), 1)
    for slot, together in groupby(cells, lambda cell: cell[0] // width):
        at = min((slot + 0.5) * width * step, axis.last)
        if runs[-1] and at - runs[-1][-1][0] > 3 * width * step:
            runs.append([])
        runs[-1].append((at, comparison.figure.of(middle(value for _, value in together) or 0.0)))
    return Series(label, colour, [run for run in runs if run], [point for run in runs for point in run])
