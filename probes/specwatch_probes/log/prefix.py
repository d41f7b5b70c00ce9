"""Splits a log line into who wrote it and what it says."""

import re
from typing import NamedTuple

_LEVEL = "DEBUG|INFO|WARNING|ERROR|CRITICAL"
_CLOCK = r"\d\d:\d\d:\d\d(?:[.,]\d+)?"
_UNIT = r"\S+ [^\s\[:]+(?:\[\d+\])?:"
_COLLECTOR = "|".join(
    (
        r"(?P<service>\w[\w.-]* +\||\[pod/[^\]]+\])",  # docker compose logs, kubectl logs --prefix
        rf"(?:[A-Z][a-z]{{2}} [ \d]?\d {_CLOCK}|\[ *\d+\.\d+\]) {_UNIT}",  # journalctl
        rf"\d{{4}}-\d\d-\d\dT{_CLOCK}[+-]\d\d:?\d\d \S+ [^\s\[:]+\[\d+\]:",  # journalctl -o short-iso
        rf"\d{{4}}-\d\d-\d\dT{_CLOCK}(?:Z|[+-]\d\d:?\d\d)(?: std(?:out|err) [FP])?",  # --timestamps, CRI
    )
)
# Anything else may stand before a tag or a header, but no quote: logged prompts are always quoted.
_UNKNOWN = r"""[^'"\\]{0,200}?"""
_TAG = r"\([\w:.-]+ pid=\d+(?:, ip=[^)]*)?\)"
_HEADER = rf"(?P<level>{_LEVEL}) \d\d-\d\d {_CLOCK} \[?(?P<module>[\w./-]+):\d+\]"
_PREFIX = re.compile(
    rf"(?:(?:{_COLLECTOR})(?: |$)){{0,3}}"
    rf"(?:{_UNKNOWN}(?:(?P<process>{_TAG}) ?)+)?"
    r"(?:(?P<rank>\[rank\d+\]): ?)?"
    rf"(?:{_UNKNOWN}{_HEADER} ?|(?P<uvicorn_level>{_LEVEL}): *)?"
)
_RAY_REPEATS = " [repeated "


class Line(NamedTuple):
    # Tells interleaved writers apart, such as `(Worker_TP1 pid=7)`. Empty when the line has no tag.
    process: str
    # The compose service or the pod, in a log that merges several.
    service: str
    # Empty for a line that was printed and not logged.
    level: str
    # The file that logged the line, such as `core.py`. Empty unless vLLM's logger wrote it.
    module: str
    body: str


def split_prefix(text: str) -> Line:
    prefix = _PREFIX.match(text)
    assert prefix, "every part of the prefix is optional"
    return Line(
        process=(prefix["process"] or prefix["rank"] or "")[:200],
        service=(prefix["service"] or "")[:200],
        level=prefix["level"] or prefix["uvicorn_level"] or "",
        module=(prefix["module"] or "").rpartition("/")[2][:200],
        body=text[prefix.end() :].partition(_RAY_REPEATS)[0].rstrip(),
    )
