"""Joins the lines that a terminal, an editor or a mail program wrapped before the log was pasted."""

import re
from collections.abc import Iterable, Iterator

from specwatch_probes.log.crashes import NATIVE_DEATH
from specwatch_probes.log.prefix import split_prefix
from specwatch_probes.log.tracebacks import PLAIN_EXCEPTION

_WIDTHS = range(40, 400)
_TERMINAL_WIDTHS = (80, 100, 120, 132, 160, 200)
_LONGEST_JOINED = 20_000

# Lines that are long enough to be wrapped, and are known without their prefix.
_LONG = re.compile(r"SpecDecoding|Speculative metrics|[Aa]cceptance |Avg prompt | LLM engine \(v|args: ")
_OWN_LINE = re.compile(
    r"""\s*(?:Traceback \(|File "|During handling|The above exception|SpecDecoding|Speculative metrics"""
    r"|Engine \d|Avg prompt |```|[\[<^~#]|-(?!-\w)|\.\.\.|.*\d% ?(?:\||Completed))"
)
_WHOLE = re.compile(r"(?:, in \S+|call last\):|^[\w.]+(?:Error|Exception)|block sizes \d+)$")


class Unwrapper:
    """Holds each line back until the next shows whether it goes on."""

    def __init__(self) -> None:
        self.held = ""
        self._pieces = [""]
        # Lengths at which lines were broken. A terminal breaks all at one, even inside a word.
        self._breaks: set[int] = set()

    def feed(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            if not line or line.isspace():
                continue
            # Most lines begin as the one before, which settles it at little cost.
            if line[:9] != self.held[:9] and (glue := self._glue(line)) is not None:
                self._join(glue, line)
            else:
                if self.held:
                    yield self.held
                self.held, self._pieces = line, [line]

    def _join(self, glue: str, line: str) -> None:
        widths = list(map(len, self._pieces))
        self._breaks.add(widths[-1])
        self._pieces.append(line)
        if len(widths) > 1 and len(set(widths)) == 1:
            # Only the second break shows that the first was a terminal's.
            self.held = "".join(self._pieces)
        else:
            self.held += glue + (line.lstrip() if glue else line)

    def _glue(self, line: str) -> str | None:
        """What stood between the held line and this one. None if this is a line of its own."""
        width = len(self._pieces[-1])
        if (
            width not in _WIDTHS
            or len(self.held) > _LONGEST_JOINED
            or split_prefix(line).body != line.rstrip()
        ):
            return None
        held = split_prefix(self.held)
        logged, long = bool(held.module or held.process), _LONG.search(held.body)
        if not (logged or long or PLAIN_EXCEPTION.match(held.body) or 'File "' in held.body):
            return None
        widest = max(self._breaks, default=0)
        by_terminal = self._breaks == {width} or (not widest and width in _TERMINAL_WIDTHS)
        if logged and width == widest and by_terminal and len(line) <= width:
            return ""
        if _OWN_LINE.match(line) or PLAIN_EXCEPTION.match(line) or NATIVE_DEATH.match(line):
            return None
        if by_terminal and len(line) <= width and (logged or not line.startswith("  ")):
            return ""
        ended = held.body.endswith((".", "!", "?", "%", ")", "}")) and not line[0].islower()
        if ended or _WHOLE.search(held.body) or (line.startswith("  ") and not long):
            return None
        return "" if self.held.endswith(" ") else " "
