"""The report as one HTML file that needs nothing else."""

from specwatch.history.review import Review
from specwatch.render.panels import draw_panels
from specwatch.render.rendering import REPORT_POLICY, render
from specwatch.render.report_tables import shown_findings, tables


def as_html(review: Review) -> str:
    findings, findings_note = shown_findings(review)
    return render(
        "report.html",
        policy=REPORT_POLICY,
        review=review,
        findings=findings,
        findings_note=findings_note,
        tables=tables(review),
        charts=draw_panels(review.period, review.ended, review.report.measured, review.baseline),
    )
