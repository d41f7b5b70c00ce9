"""What a section measured, as Markdown."""

import math
from dataclasses import dataclass, field

MOST_NOTES = 40


@dataclass(frozen=True)
class Row:
    what: str
    figure: str
    peer: str = ""
    target: str = ""
    # None for a figure that has no target.
    met: bool | None = None
    # Whether the run was smaller than its target says.
    undersized: bool = False

    @property
    def outcome(self):
        if self.met is None:
            return ""
        if not self.met:
            return "**missed**"
        return "met at this size" if self.undersized else "met"


@dataclass
class Table:
    title: str
    method: str
    simulated: bool = False
    rows: list = field(default_factory=list)
    # Each miss, with the seed that shows it.
    notes: list = field(default_factory=list)

    def add(self, *cells, **named):
        self.rows.append(Row(*cells, **named))

    def markdown(self):
        label = " (simulated)" if self.simulated else ""
        cells = [("", "Target", f"specwatch{label}", "Peer", "Result"), ("---",) * 5]
        cells += [(row.what, row.target, row.figure, row.peer, row.outcome) for row in self.rows]
        lines = [f"## {self.title}{label}", "", self.method, ""]
        lines += [f"| {' | '.join(each)} |" for each in cells]
        if self.notes:
            lines += ["", *(f"- {note}" for note in self.notes[:MOST_NOTES])]
        if len(self.notes) > MOST_NOTES:
            lines.append(f"- and {len(self.notes) - MOST_NOTES} more")
        return "\n".join(lines)


def duration(seconds):
    if math.isinf(seconds):
        return "never"
    if seconds < 1:
        return f"{seconds * 1000:.3g} ms"
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.1f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
