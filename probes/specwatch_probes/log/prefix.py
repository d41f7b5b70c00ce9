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
_TIME = rf"(?:\d{{4}}[-/])?\d\d[-/]\d\d[ T]{_CLOCK}(?:Z|[+-]\d\d:?\d\d)?"
# Forks and logging configs add a year, or put the time first.
_HEADER = rf"(?P<level>{_LEVEL})\]? +(?:\[?{_TIME}\]? +)?\[?(?P<module>[\w./-]+\.(?:py|rs)):\d+(?:\]:?|:)"
_PREFIX = re.compile(
    rf"(?:(?:{_COLLECTOR})(?: |$)){{0,3}}"
    rf"(?:{_UNKNOWN}(?:(?P<process>{_TAG}) ?)+)?"
    r"(?:(?P<rank>\[rank\d+\]): ?)?"
    rf"(?:{_UNKNOWN}{_HEADER} ?|(?P<uvicorn_level>{_LEVEL}): *)?"
)
_RAY_REPEATS = " [repeated "
_IN_TRACEBACK = re.compile(r"""([^'"\\]{1,200}?) ?(?:Traceback \(most recent|(?:  )?File "[^"]+", line \d)""")
_DIGITS_ALIKE = str.maketrans("123456789", "0" * 9)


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
    return _split(text)[0]


def _split(text: str) -> tuple[Line, str]:
    prefix = _PREFIX.match(text)
    assert prefix, "every part of the prefix is optional"
    line = Line(
        process=(prefix["process"] or prefix["rank"] or "")[:200],
        service=(prefix["service"] or "")[:200],
        level=prefix["level"] or prefix["uvicorn_level"] or "",
        module=(prefix["module"] or "").rpartition("/")[2][:200],
        body=_body(text, prefix.end()),
    )
    return line, prefix[0]


def _body(text: str, start: int) -> str:
    return text[start:].partition(_RAY_REPEATS)[0].rstrip()


class Prefixes:
    """Also learns a prefix of any other format, from what stands before the lines of a traceback."""

    def __init__(self) -> None:
        self._shape = ""
        self._header = ""
        self._last = Line("", "", "", "", "")

    def split(self, text: str) -> Line:
        # The lines of one message repeat its header.
        if self._header and text.startswith(self._header):
            return Line(*self._last[:4], _body(text, len(self._header)))
        line, prefix = _split(text)
        if line.module:
            self._header, self._last = prefix if line.body else "", line
            return line
        if (found := _IN_TRACEBACK.match(line.body)) and found[1].strip(" |+") and "Group" not in found[1]:
            self._shape = found[1].translate(_DIGITS_ALIKE)
        if self._shape and line.body[: len(self._shape)].translate(_DIGITS_ALIKE) == self._shape:
            unknown, body = line.body[: len(self._shape)], line.body[len(self._shape) :].removeprefix(" ")
            # Whoever logs a traceback at these levels has survived it.
            level = re.search("DEBUG|INFO|WARNING", unknown)
            return line._replace(body=body, level=level[0], module="?") if level else line._replace(body=body)
        return line
