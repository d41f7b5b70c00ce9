"""The report as one HTML file that needs nothing else."""

from specwatch.history.review import Review, in_detail
from specwatch.render.panels import draw_panels
from specwatch.render.rendering import REPORT_POLICY, render
from specwatch.render.report_tables import closing_label, closing_verdict, findings_table, tables


def as_html(review: Review) -> str:
    measured = review.report.measured
    return render(
        "report.html",
        policy=REPORT_POLICY,
        review=review,
        label=closing_label(review),
        verdict=closing_verdict(review),
        findings=in_detail(review.findings),
        findings_table=findings_table(review),
        tables=tables(review),
        charts=draw_panels(review.period, review.ended, measured, review.baseline, review.findings),
    )
