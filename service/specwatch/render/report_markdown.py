"""The report as Markdown for a public bug report, so without the server's name or address."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from urllib.parse import urlsplit

from specwatch.history.findings import Finding
from specwatch.history.review import Review
from specwatch.render import wording
from specwatch.render.report_tables import Table, shown_findings, tables
from specwatch_probes.text import printable

# An underscore inside a word means nothing to Markdown, and flags and metrics are full of them.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub refuses a report of over 65,536 characters.
MOST_TRANSCRIPT_LINES = 20


def as_markdown(review: Review) -> str:
    return "\n\n".join(filter(None, _Writer(review).blocks())) + "\n"


class _Writer:
    def __init__(self, review: Review) -> None:
        self._review = review
        # Any URL, since an error may name a proxy; and this server's host, unless it is a plain word.
        addresses = [r"https?://\S*[\w/]"]
        for url in (review.report.server.url or "", review.name):
            with suppress(ValueError):
                parts = urlsplit(url)
                hosts = (parts.netloc, parts.hostname or "")
                addresses += [re.escape(host) for host in hosts if host and not host.isalpha()]
        self._address = re.compile("|".join(addresses), re.IGNORECASE)

    def blocks(self) -> Iterator[str]:
        review, report = self._review, self._review.report
        yield "## specwatch report"
        facts = [
            f"Period: {wording.moment(review.began)} to {wording.moment(review.ended)} UTC",
            f"Server: {'; '.join(wording.server_facts(report.server)) or 'never reached'}",
            f"At the end: {wording.headline(report)}",
        ]
        if block := report.measured.reported_block_size:
            facts.append(f"Block size reported by vLLM: {block}")
        yield "\n".join(f"- {self._text(fact)}" for fact in facts)
        findings, note = shown_findings(review)
        for finding in findings:
            yield from self._finding(finding)
        yield note
        others = [(each.id, each.state, each.summary) for each in report.checks if not each.is_finding]
        checks = Table("Other checks at the end", ("Check", "State", "Reason"), others, "")
        for table in [*tables(review), checks]:
            yield f"### {table.title}"
            if table.rows:
                rows = [table.heads, ["---"] * len(table.heads), *table.rows]
                yield "\n".join(f"| {' | '.join(map(self._text, row))} |" for row in rows)
            yield self._text(table.note)

    def _finding(self, finding: Finding) -> Iterator[str]:
        verdict = finding.verdict
        yield f"### {self._text(f'{verdict.id}: {wording.shown_state(verdict)}')}"
        parts = [("When", wording.lifetime(finding)), ("Found", verdict.summary)]
        parts += wording.explanation(verdict)
        yield "\n".join(f"- **{label}:** {self._text(text)}" for label, text in parts)
        evidence = [f"{name}: {value}" for name, value in wording.evidence_rows(verdict.evidence)]
        transcript = finding.transcript[-MOST_TRANSCRIPT_LINES:]
        for title, lines in (("Evidence:", evidence), ("The last probes:", transcript)):
            if lines:
                yield title
                yield self._code(lines)

    def _text(self, text: str) -> str:
        return _MARKUP.sub(r"\\\g<0>", self._public(text))

    def _code(self, lines: Iterable[str]) -> str:
        # Unlike a fence, indentation cannot be closed from inside.
        return "\n".join(f"    {self._public(line)}" for line in lines)

    def _public(self, text: str) -> str:
        return printable(self._address.sub("(address)", text))
