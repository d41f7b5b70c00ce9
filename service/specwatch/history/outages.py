"""When vLLM was down or asleep, and when specwatch itself was not running."""

from itertools import zip_longest
from typing import Literal, NamedTuple

from specwatch.history.server_history import ServerHistory

# A quick restart of specwatch misses nothing worth listing.
SHORTEST_UNWATCHED_SECONDS = 60


class Outage(NamedTuple):
    kind: Literal["down", "asleep", "unwatched"]
    began: float
    ended: float
    # Whether it went on after `ended`, or may have.
    lasts: bool = False
    reason: str | None = None


class Watch(NamedTuple):
    # The first and the last moment of the period that specwatch can answer for.
    extent: tuple[float, float] | None = None
    outages: tuple[Outage, ...] = ()


def read_watch(history: ServerHistory, since: float, until: float) -> Watch:
    query = "SELECT at, until, state, reason FROM spans WHERE server = ? ORDER BY at"
    spans = history.database.read(query, history.server)
    if not spans or spans[0][0] > until or spans[-1][1] < since:
        return Watch()
    outages = []
    for (began, ended, state, reason), resumed in zip_longest(spans, [span[0] for span in spans[1:]]):
        unwatched = resumed is not None and resumed - ended >= SHORTEST_UNWATCHED_SECONDS
        if state != "up":
            outages.append(Outage(state, began, ended, resumed is None or unwatched, reason))
        if unwatched:
            outages.append(Outage("unwatched", ended, resumed))
    within = (
        each._replace(ended=min(each.ended, until), lasts=each.lasts or each.ended > until)
        for each in outages
        if each.began <= until and each.ended >= since
    )
    return Watch((max(spans[0][0], since), min(spans[-1][1], until)), tuple(within))
