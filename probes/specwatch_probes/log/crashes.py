"""Tells the traceback that stopped a server from those it survived, and its cause from its echoes."""

import re
from collections.abc import Callable

from specwatch_probes.log.facts import Crash
from specwatch_probes.log.lines import find
from specwatch_probes.log.prefix import Line
from specwatch_probes.log.redact import Redactor
from specwatch_probes.log.statistics import UNQUOTED_TO_END
from specwatch_probes.log.tracebacks import Assembler, Raised, Traceback

# A line with one of these may announce, begin or continue a traceback.
TRACEBACK_FRAGMENTS = (b"ERROR ", b"xception ", b"Traceback (most recent", b'File "', b"--- Logging error")
SHUTDOWN_FRAGMENTS = (b"Shutting down", b"[shutdown] ", b"Application shutdown complete")
_MAX_SUSPECTS = 64
# Other processes go on logging while a traceback is written, for no more than this.
_LONGEST_TRACEBACK_BYTES = 64 << 10

_FATAL_OPENINGS = (
    "EngineCore failed to start",
    "EngineCore encountered a fatal error",
    "EngineCore hit an exception",
    "WorkerProc failed",
    "Engine background task failed",
    "AsyncLLM output_handler failed",
    "MQLLMEngine is already dead",
    "Application startup failed",
)
_WORKER_DIED = " died unexpectedly"
_FATAL = re.compile("|".join((*_FATAL_OPENINGS, rf"Worker proc \S+{_WORKER_DIED}")))
_CAUGHT = re.compile(
    r"Exception (?:ignored|in (?:ASGI application|thread|callback))|--- Logging error|future: <|handle: <"
    r"|Invocation of \S+ method failed|Unexpected error pre-processing|Error preparing object to dump"
)
_REQUEST_HANDLER = re.compile(r"run_asgi|create_(?:chat_)?completion|\w*completion_\w+_generator")
_ENGINE_MODULES = frozenset(
    (
        "core.py",
        "engine.py",
        "async_llm.py",
        "async_llm_engine.py",
        "multiproc_executor.py",
        "multiproc_worker_utils.py",
        "worker_base.py",
    )
)
# Other processes report these once the engine has died, whatever killed it.
_DEAD_ENGINE_ERRORS = (
    "EngineDeadError",
    "Engine core initialization failed",
    "Engine process failed to start",
    "WorkerProc initialization failed",
)
_ENGINE_DEAD = re.compile("|".join(_DEAD_ENGINE_ERRORS))
_ECHO = re.compile(
    rf"{_ENGINE_DEAD.pattern}|Worker failed with error|RuntimeError: cancelled|RPC call to \S+ timed out"
    r"|Connection (?:closed|reset) by peer|Executor failed|died with exit code|ActorDiedError"
)
_INTERRUPT = re.compile(r"KeyboardInterrupt|SystemExit")
_CANCELLED = re.compile(r"(?:\w+\.)*(?:CancelledError|ClientDisconnect|GeneratorExit)")
_FAILED_IMPORT = re.compile(r"ImportError|ModuleNotFoundError")
_STOPPING = re.compile(r"Shutting down(?: FastAPI|$)|\[shutdown\] .*(?:signal=SIG|shutdown triggered)")
# What no later sign of life undoes.
_LASTING_FRAGMENTS = SHUTDOWN_FRAGMENTS + tuple(
    each.encode() for each in (*_FATAL_OPENINGS, _WORKER_DIED, *_DEAD_ENGINE_ERRORS, "KeyboardInterrupt")
)

_THROUGHPUT = b"Avg generation throughput: "
_ENGINE_WORKS = re.compile(rb"(?:%b|Application startup complete)" % _THROUGHPUT + UNQUOTED_TO_END)
_REQUEST_ANSWERED = re.compile(rb'HTTP/1\.[01]" [1-4]\d\d' + UNQUOTED_TO_END)


def _is_certain(traceback: Traceback) -> bool:
    """Whether vLLM itself says that the engine is gone."""
    if _FATAL.match(traceback.announcement):
        return True
    return any(_ENGINE_DEAD.search(raised.headline) for raised in traceback.chain)


def _may_be_fatal(traceback: Traceback) -> bool:
    line, last = traceback.first_line, traceback.chain[-1]
    if line.level in ("DEBUG", "INFO", "WARNING") or _INTERRUPT.match(last.headline):
        return False
    if _is_certain(traceback):
        return True
    if _CAUGHT.match(traceback.announcement) or _CANCELLED.match(last.headline):
        return False
    if line.module in _ENGINE_MODULES:
        return True
    if any(map(_REQUEST_HANDLER.fullmatch, traceback.functions)):
        return False
    if line.module:
        # Whoever logged it had caught it. An excerpt may have lost the lines that would say otherwise.
        return traceback.headless and bool(last.frames) and "serving" not in line.module
    return bool(last.frames) or not (traceback.headless and (line.process or traceback.announcement))


def _root(traceback: Traceback) -> Raised:
    """Follows `raise ... from` to its source. An error that was merely being handled is no cause."""
    root, *earlier = reversed(traceback.chain)
    for raised in earlier:
        if not (root.caused or _is_echo(root)) or _CANCELLED.match(raised.headline):
            break
        root = raised
    return root


def _is_echo(raised: Raised) -> bool:
    return not raised.message or bool(_ECHO.search(raised.headline))


def _distance_from_cause(traceback: Traceback) -> tuple[bool, bool, bool]:
    root = _root(traceback)
    return _is_echo(root), not root.frames, not (traceback.first_line.module or _is_certain(traceback))


class Crashes:
    """The tracebacks of one start."""

    def __init__(self) -> None:
        self.stopping = False
        self._exited = False
        self._exit: Traceback | None = None
        self._assembler = Assembler()
        self._suspects: list[Traceback] = []
        # Stands in for the traceback when there is none, as after a kill by the kernel.
        self._last_words = ""

    @property
    def engine_died(self) -> bool:
        return bool(self._last_words) or any(map(_is_certain, self._suspects))

    @property
    def unfinished(self) -> bool:
        """Whether some traceback still lacks its exception."""
        return any(not suspect.chain[-1].message for suspect in self._suspects)

    def read(self, line: Line) -> Traceback | None:
        """The traceback that the line belongs to, if any."""
        traceback = self._assembler.read(line)
        if traceback:
            self._follow(traceback)
        elif line.level == "INFO":
            # A process that goes on after a failed import did not need it.
            self._clear(lambda suspect: _is_failed_import(suspect, line.process))
        if _STOPPING.match(line.body):
            self.stopping = True
        elif line.body.startswith("Application shutdown complete"):
            self._exited = True
        elif line.level in ("ERROR", "CRITICAL") and _FATAL.match(line.body) and not self.stopping:
            self._last_words = self._last_words or line.body.removesuffix(
                "Traceback (most recent call last):"
            )
        return traceback

    def is_of_next_start(self, traceback: Traceback) -> bool:
        """A program that dies after this start has exited is a new one, too young to have logged a line."""
        last = traceback.chain[-1]
        if not self._exited or traceback is self._exit or traceback.first_line.process:
            return False
        # vLLM logs its banner on entering run_server.
        return _ends_program(traceback) and not _is_echo(last) and "run_server" not in traceback.functions

    def successor(self, traceback: Traceback) -> "Crashes":
        successor = Crashes()
        successor._assembler = self._assembler
        successor._suspects = [traceback]
        successor._follow(traceback)
        return successor

    def survives_until(self, block: bytes) -> int:
        """How much of the block holds only tracebacks that the server is seen to outlive further on."""
        last_life = block.rfind(_THROUGHPUT)
        end = block.rfind(_THROUGHPUT, 0, max(last_life - _LONGEST_TRACEBACK_BYTES, 0))
        if end < 0 or not _ENGINE_WORKS.match(block, last_life):
            return 0
        ending = self.stopping or self._exited or self.engine_died
        return 0 if ending or any(find(fragment, block) >= 0 for fragment in _LASTING_FRAGMENTS) else end

    def look_for_life(self, block: bytes) -> None:
        """Drop the tracebacks that these later lines prove the server to have survived."""
        if self._suspects and not self.engine_died:
            if _ENGINE_WORKS.search(block):
                self.survived()
            elif _REQUEST_ANSWERED.search(block):
                # The API server answers for a moment longer than its engine lives.
                self._clear(lambda suspect: suspect.first_line.module not in _ENGINE_MODULES)

    def survived(self) -> None:
        self._clear(lambda suspect: True)

    def crash(self, redactor: Redactor) -> Crash | None:
        fatal = min(filter(_may_be_fatal, self._suspects), key=_distance_from_cause, default=None)
        last_words = redactor.clean(self._last_words).strip()
        if not fatal:
            interrupted = any(_INTERRUPT.match(suspect.chain[-1].headline) for suspect in self._suspects)
            return Crash(last_words, (), last_words) if last_words and not interrupted else None
        root = _root(fatal)
        # pydantic and torch say what is wrong only on the second line.
        introduces = root.headline.endswith(":") or "validation error" in root.headline
        return Crash(
            message=redactor.clean(" ".join(root.message[: 3 if introduces else 1])),
            frames=tuple(redactor.clean(frame, 200) for frame in root.frames),
            text="\n".join(map(redactor.clean, root.lines)),
        )

    def _follow(self, traceback: Traceback) -> None:
        last = traceback.chain[-1]
        just_begun = len(traceback.chain) == 1 and len(last.lines) <= traceback.headless
        if just_begun and not self.stopping and traceback not in self._suspects:
            if len(self._suspects) >= _MAX_SUSPECTS:
                self._forget_least_likely()
            self._suspects.append(traceback)
        if last.headline.startswith("KeyboardInterrupt"):
            self.stopping = True
        if not self._exited and _ends_program(traceback):
            self._exited, self._exit = True, traceback

    def _forget_least_likely(self) -> None:
        half = _MAX_SUSPECTS // 2
        # The newer ones may be unfinished. Among equals the sort keeps the first, which is the cause.
        older = sorted(filter(_may_be_fatal, self._suspects[:half]), key=_distance_from_cause)
        self._suspects[:half] = older[:2] + [suspect for suspect in older[2:] if _is_certain(suspect)][:1]

    def _clear(self, survived: Callable[[Traceback], bool]) -> None:
        if self._suspects and not self.engine_died:
            self._suspects = [s for s in self._suspects if not (s.chain[-1].message and survived(s))]
            self._exited = self._exited and (self.stopping or bool(self._suspects))


def _is_failed_import(traceback: Traceback, process: str) -> bool:
    return traceback.first_line.process == process and bool(_FAILED_IMPORT.match(_root(traceback).headline))


def _ends_program(traceback: Traceback) -> bool:
    last = traceback.chain[-1]
    return (
        bool(last.message) and last.uncaught and not traceback.first_line.module and _may_be_fatal(traceback)
    )
