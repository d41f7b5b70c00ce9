"""The PromQL behind the panels. It uses no recording rule, so the dashboards work without the rule files."""

from dataclasses import dataclass

from dashboards.promql import SERVER, in_state, select
from specwatch.model.result import STATES

# From best to worst, with each one's colour. A verdict's number is its place here, so `max` finds the worst.
VERDICTS = {
    "skipped": "#6e7079",
    "ok": "green",
    "waived": "blue",
    "unknown": "purple",
    "suspected": "orange",
    "regressed": "red",
}


def rank(verdict: str) -> int:
    return list(VERDICTS).index(verdict)


@dataclass(frozen=True)
class Queries:
    """Queries about the servers that a dashboard's variables select."""

    selector: str

    def series(self, name: str, *matchers: str) -> str:
        return select(f"specwatch_{name}", self.selector, *matchers)

    def rate(self, counter: str, window: str = "$__rate_interval") -> str:
        return f"rate({self.series(f'{counter}_total')}[{window}])"

    def accept_length(self, window: str = "$__rate_interval") -> str:
        return f"1 + {self.rate('user_accepted_tokens', window)} / ({self.rate('user_drafts', window)} > 0)"

    def hit_rate(self, window: str = "$__rate_interval") -> str:
        return f"{self.rate('user_cached_tokens', window)} / ({self.rate('user_prompt_tokens', window)} > 0)"

    def verdicts(self) -> str:
        """The rank of each check of each server."""
        check = f"{SERVER}, check"
        states = " or ".join(f"{rank(state)} * ({in_state(state, self.selector)})" for state in STATES)
        waived = f"{self.series('check_waived')} == 1 and on ({check}) {self.series('finding_severity')}"
        return f"max by ({check}) ({rank('waived')} * ({waived}) or on ({check}) ({states}))"

    def worst_verdict(self) -> str:
        return f"max by ({SERVER}) ({self.verdicts()})"
