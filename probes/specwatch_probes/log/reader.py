"""Reads a vLLM log of any size, line by line, in constant memory."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from specwatch_probes.errors import InputError
from specwatch_probes.files import open_bytes
from specwatch_probes.log import crashes, startup
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.log.lines import Lines
from specwatch_probes.log.prefix import Line, Prefixes
from specwatch_probes.log.redact import Redactor
from specwatch_probes.log.statistics import Statistics
from specwatch_probes.log.throughput import Throughput
from specwatch_probes.log.wrapping import Unwrapper

CHUNK_BYTES = 1 << 20
# Hides the secrets that the caller knows of.
Redact = Callable[[str], str]

_SIGNS_OF_VLLM = re.compile(r"\.py:\d+\] |\((?:APIServer|EngineCore|RustFrontend)\w* pid=\d+\)")
_USERS_TEXT = re.compile(r"Received request |Request .{1,300}? (?:details|JSON body): |Generated response ")
# In a logged prompt, the same words would be followed by an escape or by the closing quote.
_ANSWERED = re.compile(r""" HTTP/1\.[01]" [1-4]\d\d[^'"\\]*+$""")
_QUOTE = re.compile(r"""['"\\]""")
_READY = "Application startup complete"
_WAITING = "No available shared memory"
_FRAGMENTS = (*startup.FRAGMENTS, *crashes.FRAGMENTS, _READY, _WAITING)


def read_log_file(path: Path, redact: Redact | None = None) -> LogFacts:
    with open_bytes(path, "log") as stream:
        return recognised(read_log(stream, redact), path)


def read_log(stream: BinaryIO, redact: Redact | None = None) -> LogFacts:
    scanner = LogScanner()
    while chunk := stream.read(CHUNK_BYTES):
        scanner.feed(chunk)
    scanner.end_file()
    return scanner.facts(redact)


def recognised(facts: LogFacts, path: Path) -> LogFacts:
    if not facts.recognised:
        raise InputError(f"the log {path} holds no line of vLLM's")
    return facts


class LogScanner:
    def __init__(self) -> None:
        self._lines = Lines()
        self._unwrapper = Unwrapper()
        self._prefixes = Prefixes()
        self._redactor = Redactor()
        self._earlier_starts = 0
        # False while the log shows only the tail of a start.
        self._saw_start = False
        self._recognised = False
        self._begin_start(crashes.Crashes())

    def feed(self, chunk: bytes) -> None:
        for line in self._unwrapper.feed(self._lines.feed(chunk)):
            self._read(line)

    def end_file(self) -> None:
        """Take the last line, which may be cut. The next file of the same log may follow."""
        rest = self._lines.rest()
        for line in self._unwrapper.feed(rest):
            self._read(line)
        self._read(self._unwrapper.held, whole=not rest[-1].strip())
        self._lines, self._unwrapper = Lines(), Unwrapper()

    def facts(self, redact: Redact | None = None) -> LogFacts:
        def clean(text: str, limit: int = 1000) -> str:
            return self._redactor.clean(redact(text) if redact else text, limit)

        facts = self._throughput.describe(self._statistics.describe(self._startup.facts), self._serving)
        crash = self._crashes.crash(clean, excerpt=not (self._saw_start or self._serving))
        texts = {name: clean(value, 300) for name, value in vars(facts).items() if isinstance(value, str)}
        return replace(
            facts,
            **texts,  # type: ignore[arg-type]
            crash=crash,
            starts=self._earlier_starts + self._saw_start or None,
            recognised=self._recognised or bool(crash) or facts != LogFacts(),
        )

    @property
    def _serving(self) -> bool:
        return self._ready or self._throughput.seen or self._statistics.seen

    def _read(self, text: str, whole: bool = True) -> None:
        """The commonest lines come first, and are told by a word."""
        self._recognised = self._recognised or bool(_SIGNS_OF_VLLM.search(text))
        if " HTTP/1." in text and _ANSWERED.search(text):
            self._crashes.answered()
            # With --disable-log-stats nothing else shows that the engine works.
            if not self._throughput.seen and "POST " in text:
                self._ready = True
                self._throughput.advanced()
        elif ("generation t" in text or "cache hit rate" in text) and not _QUOTE.search(text):
            self._throughput.read(text)
            self._crashes.survived()
        elif "cceptance" in text and not _QUOTE.search(text) and "Error" not in text:
            self._statistics.read(text, self._startup.facts.k, self._throughput.engine, whole)
        elif self._crashes.listens or not self._serving or any(map(text.__contains__, _FRAGMENTS)):
            self._read_message(self._prefixes.split(text), whole)

    def _read_message(self, line: Line, whole: bool) -> None:
        if line.module == "request_logger.py" or _USERS_TEXT.match(line.body):
            return
        if line.level != "ERROR":
            self._read_notice(line, whole)
        else:
            self._startup.read_dump(line.body)
        if not (traceback := self._crashes.read(line)):
            return
        self._recognised = self._recognised or not traceback.headless or bool(traceback.chain[-1].frames)
        if self._crashes.is_of_next_start(traceback):
            self._begin_start(self._crashes.successor(traceback))
            self._saw_start = True

    def _read_notice(self, line: Line, whole: bool) -> None:
        if line.body.startswith(_READY):
            self._ready = True
            self._advanced()
        elif line.body.startswith(_WAITING) and line.level != "DEBUG":
            self._throughput.read_wait(line.process, line.body)
        elif any(map(line.body.__contains__, startup.FRAGMENTS)):
            self._read_startup(line, whole)

    def _read_startup(self, line: Line, whole: bool) -> None:
        stage = startup.stage_of(line)
        if "args: " in line.body:
            self._redactor.learn(line.body)
        if stage:
            has_run = self._serving or self._crashes.stopping or self._crashes.engine_died
            if not self._startup.continues_with(stage, line, has_run):
                self._begin_start(crashes.Crashes())
            self._saw_start = True
            self._startup.open(stage, line, whole)
        if stage or self._startup.read(line.body, whole):
            self._advanced()

    def _advanced(self) -> None:
        self._crashes.survived()
        self._throughput.advanced()

    def _begin_start(self, its_crashes: crashes.Crashes) -> None:
        self._earlier_starts += self._saw_start
        self._startup, self._statistics, self._throughput = startup.Startup(), Statistics(), Throughput()
        self._crashes, self._ready = its_crashes, False
