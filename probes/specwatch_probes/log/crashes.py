"""Tells the traceback that stopped a server from those it survived, and its cause from its echoes."""

import re
from collections.abc import Callable

from specwatch_probes.log.facts import Crash
from specwatch_probes.log.prefix import Line
from specwatch_probes.log.tracebacks import Assembler, Raised, Traceback

# A line with one of these may announce or begin a traceback, or tell of a death or a shutdown.
FRAGMENTS = (
    *("ERROR", "CRITICAL", "xception ", "Traceback (most recent", 'File "', "--- Logging error"),
    *("Shutting down", "[shutdown] ", "Application shutdown complete"),
    *("Segmentation fault", "Segfault", "Fatal Python error", "Watchdog caught", "Killed"),
)
_MAX_SUSPECTS = 64
# Lines of other processes that may come between two of a traceback.
_LONGEST_INTERRUPTION = 50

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
_FATAL = re.compile("|".join((*_FATAL_OPENINGS, r"(?:Worker|Engine core) proc \S+ died unexpectedly")))
# Native code dies with no traceback, and not through vLLM's logger. Only the shell tells of a kill.
NATIVE_DEATH = re.compile(
    r"""[^'"\\]{0,200}?(Segmentation fault|Segfault encountered|Fatal Python error: """
    r"|Watchdog caught collective operation timeout|(?:^|(?<=\d ))Killed(?=$|  ))"
)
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
_WORDLESS = re.compile(r"(?!AssertionError|NotImplementedError)[\w.]+$")


def _is_certain(traceback: Traceback) -> bool:
    """Whether vLLM itself says that the engine is gone."""
    if _FATAL.match(traceback.announcement):
        return True
    return any(_ENGINE_DEAD.search(raised.headline) for raised in traceback.chain)


def _may_be_fatal(traceback: Traceback, excerpt: bool = False) -> bool:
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
    # Somebody who pastes one exception, among words of their own, means it.
    return (
        excerpt or bool(last.frames) or not (traceback.headless and (line.process or traceback.announcement))
    )


def _root(traceback: Traceback) -> Raised:
    """Follows `raise ... from` to its source. An error that was merely being handled is no cause."""
    root, *earlier = reversed(traceback.chain)
    for raised in earlier:
        if not (root.caused or _is_echo(root)) or _CANCELLED.match(raised.headline):
            break
        # A bare TimeoutError says less than the error that put it into words.
        if (
            _WORDLESS.match(raised.headline)
            and ": " in root.headline
            and not _ENGINE_DEAD.search(root.headline)
        ):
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
        self._lines_since_traceback = _LONGEST_INTERRUPTION

    @property
    def engine_died(self) -> bool:
        return bool(self._last_words) or any(map(_is_certain, self._suspects))

    @property
    def listens(self) -> bool:
        """Whether any line may matter: no fragment marks a frame's source or the exception."""
        return self._lines_since_traceback < _LONGEST_INTERRUPTION

    def read(self, line: Line) -> Traceback | None:
        """The traceback that the line belongs to, if any."""
        traceback = self._assembler.read(line)
        self._lines_since_traceback = 0 if traceback else self._lines_since_traceback + 1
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
        elif not (traceback or line.module or self.stopping) and (death := NATIVE_DEATH.match(line.body)):
            self._last_words = self._last_words or line.body[death.start(1) :]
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

    def answered(self) -> None:
        # The API server answers for a moment longer than its engine lives.
        if self._suspects:
            self._clear(lambda suspect: suspect.first_line.module not in _ENGINE_MODULES)

    def survived(self) -> None:
        self._clear(lambda suspect: True)

    def crash(self, clean: Callable[..., str], excerpt: bool) -> Crash | None:
        possible = (suspect for suspect in self._suspects if _may_be_fatal(suspect, excerpt))
        fatal = min(possible, key=_distance_from_cause, default=None)
        last_words = clean(self._last_words).strip()
        if not fatal:
            interrupted = any(_INTERRUPT.match(suspect.chain[-1].headline) for suspect in self._suspects)
            return Crash(last_words, (), last_words) if last_words and not interrupted else None
        root = _root(fatal)
        # pydantic and torch say what is wrong only on the second line.
        introduces = root.headline.endswith(":") or "validation error" in root.headline
        return Crash(
            message=clean(" ".join(root.message[: 3 if introduces else 1])),
            frames=tuple(clean(frame, 200) for frame in root.frames),
            text="\n".join(map(clean, root.lines)),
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
