"""Reads a vLLM log of any size in constant memory."""

import re
from dataclasses import replace
from typing import BinaryIO

from specwatch_probes.log import crashes, startup
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.log.lines import Lines, find
from specwatch_probes.log.prefix import Line, split_prefix
from specwatch_probes.log.redact import Redactor
from specwatch_probes.log.statistics import Statistics

CHUNK_BYTES = 1 << 20

# No fragment marks a frame's source or the exception, so lines are read singly for a while.
_LINES_AFTER_FRAME = 50
_LINES_AFTER_EXCEPTION = 8
_VLLM_LINE = re.compile(rb"\.py:\d+\] |\((?:APIServer|EngineCore)\w* pid=\d+\)")
_USERS_TEXT = re.compile(r"Received request |Request .{1,300}? (?:details|JSON body): |Generated response ")


def read_log(stream: BinaryIO) -> LogFacts:
    scanner = LogScanner()
    while chunk := stream.read(CHUNK_BYTES):
        scanner.feed(chunk)
    scanner.end_file()
    return scanner.facts()


class LogScanner:
    """Finds the few lines that need a close look by their fragments, and passes the rest on in bulk."""

    def __init__(self) -> None:
        self._lines = Lines()
        self._redactor = Redactor()
        self._startup = startup.Startup()
        self._statistics = Statistics()
        self._crashes = crashes.Crashes()
        self._earlier_starts = 0
        # False while the log shows only the tail of a start.
        self._saw_start = False
        self._recognised = False
        # An excerpt may begin in the middle of a traceback.
        self._lines_to_watch = _LINES_AFTER_FRAME

    def feed(self, chunk: bytes) -> None:
        self._scan(self._lines.feed(chunk))

    def end_file(self) -> None:
        """Take the last line, which may be cut. The next file of the same log may follow."""
        whole, newline, last = self._lines.rest().rpartition(b"\n")
        self._lines = Lines()
        self._scan(whole + newline)
        if last.strip():
            self._recognise(last)
            self._read_line(last + b"\n", whole=False)

    def facts(self) -> LogFacts:
        facts = self._statistics.describe(self._startup.facts)
        return replace(
            facts,
            version=facts.version and self._redactor.clean(facts.version),
            model=facts.model and self._redactor.clean(facts.model, 300),
            method=facts.method and self._redactor.clean(facts.method, 100),
            crash=(crash := self._crashes.crash(self._redactor)),
            starts=self._earlier_starts + self._saw_start or None,
            recognised=self._recognised or bool(crash) or facts != LogFacts(),
        )

    def _recognise(self, block: bytes) -> None:
        self._recognised = self._recognised or bool(_VLLM_LINE.search(block))

    def _scan(self, block: bytes) -> None:
        self._recognise(block)
        position = 0
        for marked in [*self._marked_lines(block), len(block)]:
            while position < marked and self._lines_to_watch:
                position = self._read_line_at(block, position)
            if position < marked:
                self._read_bulk(block[position:marked])
            if position <= marked < len(block):
                position = self._read_line_at(block, marked)

    def _marked_lines(self, block: bytes) -> list[int]:
        """Where the lines that need a close look begin."""
        marks = _lines_with(startup.FRAGMENTS + crashes.SHUTDOWN_FRAGMENTS, block)
        survived = 0 if marks else self._crashes.survives_until(block)
        return sorted(marks | _lines_with(crashes.TRACEBACK_FRAGMENTS, block, survived))

    def _read_bulk(self, block: bytes) -> None:
        self._statistics.read(block, self._startup.facts.k)
        self._crashes.look_for_life(block)

    def _read_line_at(self, block: bytes, start: int) -> int:
        end = block.index(b"\n", start) + 1
        if not (raw := block[start:end]).isspace():
            self._lines_to_watch = max(self._lines_to_watch - 1, 0)
            self._read_line(raw, whole=True)
        return end

    def _read_line(self, raw: bytes, whole: bool) -> None:
        line = split_prefix(raw.decode(errors="replace"))
        if line.module == "request_logger.py" or _USERS_TEXT.match(line.body):
            return
        if line.level != "ERROR" and any(fragment in raw for fragment in startup.FRAGMENTS):
            self._read_startup(line, whole)
        traceback = self._crashes.read(line)
        if not traceback:
            self._read_bulk(raw)
            return
        self._lines_to_watch = _LINES_AFTER_FRAME if self._crashes.unfinished else _LINES_AFTER_EXCEPTION
        self._recognised = self._recognised or not traceback.headless or bool(traceback.chain[-1].frames)
        if self._crashes.is_of_next_start(traceback):
            self._begin_start(self._crashes.successor(traceback))
            self._saw_start = True

    def _read_startup(self, line: Line, whole: bool) -> None:
        stage = startup.stage_of(line)
        if "args: " in line.body:
            self._redactor.learn(line.body)
        if stage:
            has_run = self._statistics.seen or self._crashes.stopping or self._crashes.engine_died
            if not self._startup.continues_with(stage, line, has_run):
                self._begin_start(crashes.Crashes())
            self._saw_start = True
            self._startup.open(stage, line, whole)
            self._crashes.survived()
        elif self._startup.read(line.body, whole):
            self._crashes.survived()

    def _begin_start(self, its_crashes: crashes.Crashes) -> None:
        self._earlier_starts += self._saw_start
        self._startup, self._statistics, self._crashes = startup.Startup(), Statistics(), its_crashes


def _lines_with(fragments: tuple[bytes, ...], block: bytes, start: int = 0) -> set[int]:
    """Where those lines begin."""
    starts = set()
    for fragment in fragments:
        found = find(fragment, block, start)
        while found >= 0:
            starts.add(block.rfind(b"\n", 0, found) + 1)
            found = block.find(fragment, block.index(b"\n", found))
    return starts
