"""Pieces of PromQL that rules and dashboards share."""

from dashboards.settings import SERVER_LABELS
from specwatch.model.result import State

SERVER = ", ".join(SERVER_LABELS)


def select(metric: str, *matchers: str) -> str:
    return f"{metric}{{{', '.join(matchers)}}}" if matchers else metric


def in_state(state: State, *matchers: str) -> str:
    """One series, of value 1, for each check that is in this state."""
    return select("specwatch_check_state", f'state="{state}"', *matchers) + " == 1"


def server_info(*matchers: str) -> str:
    """Safe to join on: just after an upgrade, Prometheus can hold the old series beside the new."""
    return f"topk by ({SERVER}) (1, {select('specwatch_server_info', *matchers)})"
