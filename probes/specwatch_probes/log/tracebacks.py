"""Puts Python tracebacks together from lines, which several processes may be writing at once."""

import re
from collections import deque
from dataclasses import dataclass, field

from specwatch_probes.log.prefix import Line

_KEPT_LINES = 40
_KEPT_FRAMES = 6
_KEPT_FUNCTIONS = 100
_KEPT_CHARACTERS = 4000
_MESSAGE_LINES = 6
_MAX_WRITERS = 256

_OPENING = "Traceback (most recent call last):"
_FRAME = re.compile(r'\s*File "(?P<path>[^"]+)", ?line ?(?P<number>\d+)(?:, ?in ?(?P<function>\S+))?$')
_EXCEPTION = re.compile(r"(?:\w+\.)*(?:_?[A-Z]\w*[a-z]\w*|\w*error|timeout)(?:\(\w+\))?(?::|$)")
# Clear enough to be taken with no frame before it, or where pasting has shifted the margin.
PLAIN_EXCEPTION = re.compile(r"\s*(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?:: |$)")
_GROUP_MARGIN = re.compile(r"\s+(?:[|+](?: |$)|\+-+$)")
_CAUSED = "The above exception was the direct cause"
_FOLLOWED = re.compile(r"During handling of the above exception|\s+\+[-+]+ \d+ -+$")


@dataclass
class Raised:
    """One exception of a chain."""

    # Whether it was raised `from` the one before, and not merely while that was being handled.
    caused: bool = False
    # Whether nothing caught it on its way up to the program's first frame.
    uncaught: bool = False
    frames: deque[str] = field(default_factory=lambda: deque(maxlen=_KEPT_FRAMES))
    lines: deque[str] = field(default_factory=lambda: deque(maxlen=_KEPT_LINES))
    # The exception's line, and those that continue it. Empty until it comes.
    message: list[str] = field(default_factory=list)

    @property
    def headline(self) -> str:
        return self.message[0] if self.message else ""


@dataclass(eq=False)
class Traceback:
    first_line: Line
    # What the same writer said just before, such as "EngineCore failed to start."
    announcement: str
    # Whether it begins in the middle, as a pasted excerpt does.
    headless: bool
    chain: deque[Raised] = field(default_factory=lambda: deque([Raised()], maxlen=8))
    functions: set[str] = field(default_factory=set)


@dataclass
class _Writer:
    last_said: str = ""
    traceback: Traceback | None = None
    in_message: bool = False
    # Set between "During handling..." and the traceback that it introduces.
    next_raised: Raised | None = None


class Assembler:
    def __init__(self) -> None:
        self._writers: dict[tuple[str, str, str], _Writer] = {}

    def read(self, line: Line) -> Traceback | None:
        """The traceback that this line begins or adds to, if any."""
        writer = self._writer_of(line)
        body = _bounded(line.body)
        if margin := _GROUP_MARGIN.match(body):
            body = body[margin.end() :]
        if not body:
            return None
        if line.level and not line.module:
            # uvicorn logs a message with its header, and the traceback after it with none.
            writer.last_said, writer.in_message = body, False
            return None
        if body.endswith(_OPENING):
            said = body.removesuffix(_OPENING).removesuffix("Exception Group ").strip()
            return self._begin(writer, line, said or writer.last_said, headless=False)
        if writer.traceback and (body.startswith(_CAUSED) or _FOLLOWED.match(body)):
            writer.next_raised, writer.in_message = Raised(caused=body.startswith(_CAUSED)), False
            return writer.traceback

        unfinished = writer.traceback and not writer.traceback.chain[-1].message
        frame = _FRAME.match(body)
        if not unfinished and (frame or (PLAIN_EXCEPTION.match(body) and not writer.in_message)):
            self._begin(writer, line, writer.last_said, headless=True)
        if writer.traceback and _extend(writer, writer.traceback, body, frame):
            return writer.traceback
        writer.last_said, writer.in_message = body, False
        if not unfinished:
            writer.traceback = writer.next_raised = None
        return None

    def _writer_of(self, line: Line) -> _Writer:
        # One process can log a traceback from one thread while it prints another.
        key = (line.service, line.process, line.module)
        writer = self._writers.pop(key, None) or _Writer()
        self._writers[key] = writer
        if len(self._writers) > _MAX_WRITERS:
            del self._writers[next(iter(self._writers))]
        return writer

    @staticmethod
    def _begin(writer: _Writer, line: Line, announcement: str, headless: bool) -> Traceback:
        if writer.traceback and writer.next_raised:
            writer.traceback.chain.append(writer.next_raised)
        else:
            writer.traceback = Traceback(line._replace(body=""), announcement, headless)
        writer.last_said, writer.in_message, writer.next_raised = "", False, None
        return writer.traceback


def _extend(writer: _Writer, traceback: Traceback, body: str, frame: re.Match[str] | None) -> bool:
    raised = traceback.chain[-1]
    if raised.message:
        # Only an indented or logged line surely continues a message: anybody may print the next.
        continues = body[0].isspace() or traceback.first_line.module
        if not (writer.in_message and continues and len(raised.message) < _MESSAGE_LINES):
            return False
        raised.message.append(body.strip())
        # It may also announce the writer's next traceback.
        writer.last_said = body
    elif frame:
        function = frame["function"] or "?"
        place = "/".join(frame["path"].split("/")[-2:])
        if not raised.frames:
            is_script = function == "<module>" and "-packages/" not in frame["path"]
            raised.uncaught = is_script or function == "_run_module_as_main"
        raised.frames.append(f"{place}:{frame['number']} in {function}")
        if len(traceback.functions) < _KEPT_FUNCTIONS:
            traceback.functions.add(function)
    elif PLAIN_EXCEPTION.match(body) or (raised.frames and _EXCEPTION.match(body)):
        body = body.strip()
        raised.message.append(body)
        writer.in_message = True
    elif not body.strip(" ^~"):
        return True
    # A source line is indented, unless pasting has stripped the margin from its frame as well.
    elif not (body[0].isspace() or (raised.lines and raised.lines[-1].startswith('File "'))):
        return False
    raised.lines.append(body)
    return True


def _bounded(body: str) -> str:
    """Cuts between words, since half a key could no longer be recognised and hidden."""
    return body if len(body) <= _KEPT_CHARACTERS else body[:_KEPT_CHARACTERS].rpartition(" ")[0] + " …"
