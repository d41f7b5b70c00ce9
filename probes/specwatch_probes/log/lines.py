"""Turns chunks of a log file into whole, plain lines."""

import json
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from typing import Any

from specwatch_probes.errors import InputError

# A logged prompt of a million tokens, with their ids, is about 12 MiB.
MAX_LINE_BYTES = 32 << 20

_UNREADABLE = {
    b"\x1f\x8b": "is compressed with gzip: unpack it, as with `zcat`",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd: unpack it, as with `zstdcat`",
    b"PK\x03\x04": "is a zip archive: unpack it",
    **dict.fromkeys((BOM_UTF16_LE, BOM_UTF16_BE), "is UTF-16 text: convert it, as with `iconv -f UTF-16`"),
}
_TERMINAL_CODE = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]")
# With the blank lines that CRLF leaves between them, which would cut a line that spans two records.
_JSON_LINES = re.compile(rb'^\n?(?:\{".*\n++)++', re.MULTILINE)
# Most of a busy log is runs of answered requests, and the last of each run says all that they do.
_ANSWERED_RUN = re.compile(rb"""\n(?:([^"\n]*+"POST [^ \n]++ HTTP/1\.[01]" [1-4]\d\d[\w ]*+)\n++){2,}""")


class _Buffer:
    """Holds back the line that has not ended yet."""

    def __init__(self) -> None:
        self.pending = bytearray()
        self._refused = False

    def whole_lines(self, chunk: bytes) -> bytes:
        # A progress bar ends its line with a bare CR. CRLF becomes a blank line, which means nothing.
        chunk = chunk.replace(b"\r", b"\n")
        if self._refused:
            _, newline, chunk = chunk.partition(b"\n")
            self._refused = not newline
        end = chunk.rfind(b"\n") + 1
        if end:
            block = b"".join((self.pending, memoryview(chunk)[:end]))
            self.pending = bytearray(chunk[end:])
            return block
        self.pending += chunk
        if len(self.pending) > MAX_LINE_BYTES:
            self.pending, self._refused = bytearray(), True
            raise InputError(f"the log has a line of more than {MAX_LINE_BYTES >> 20} MiB: is it a text log?")
        return b""


class Lines:
    """The lines of one file, without colour codes, a BOM or JSON around them."""

    def __init__(self) -> None:
        self._stored = _Buffer()
        # Docker cuts a long line into several records, so lines are joined again once unwrapped.
        self._written = _Buffer()
        self._at_start = True

    def feed(self, chunk: bytes) -> list[str]:
        if self._at_start and not self._stored.pending:
            # Truncating a file under a writer that does not append leaves a hole of zeros.
            chunk = chunk.lstrip(b"\0")
            for signature, reason in _UNREADABLE.items():
                if chunk.startswith(signature):
                    raise InputError(f"the log {reason}")
        block = self._stored.whole_lines(chunk)
        # It may be the second half of a CRLF between two JSON records.
        if block.isspace():
            return []
        if block and self._at_start:
            block, self._at_start = block.removeprefix(BOM_UTF8), False
        if b"{" in block and b'{"' in block:
            block = _JSON_LINES.sub(lambda lines: _unwrap(*filter(None, lines[0].split(b"\n"))), block)
        return _plain(self._written.whole_lines(block))

    def rest(self) -> list[str]:
        """What stands after the last line end of the file. It may be cut anywhere."""
        last = bytes(self._stored.pending).removeprefix(BOM_UTF8)
        if last.startswith(b'{"'):
            last = _unwrap(last).replace(b"\r", b"\n")
        return _plain(bytes(self._written.pending) + last)


def _plain(block: bytes) -> list[str]:
    # A log copied from a web page has no-break spaces. Each test for one byte saves a slower pass.
    if b"\xa0" in block:
        block = block.replace(b"\xc2\xa0", b" ")
    if b"\x1b" in block:
        block = _TERMINAL_CODE.sub(b"", block)
    block = _ANSWERED_RUN.sub(rb"\n\1\n", block)
    return block.decode(errors="replace").split("\n")


def _unwrap(*lines: bytes) -> bytes:
    """The text in records of Docker's json-file driver, or of vLLM's own JSON formatter, one on each line."""
    try:
        # One call for all of them is several times faster. A line break inside a string stays an error.
        records = json.loads((b"[%b]" % b",\n".join(lines)).decode(errors="replace"))
        texts = [str(record["log"]) if "log" in record else _as_logged(record) for record in records]
    except (ValueError, RecursionError, TypeError, AttributeError):
        # A damaged record costs only itself.
        return b"".join(map(_unwrap, lines)) if len(lines) > 1 else b""
    return "".join(texts).encode(errors="replace")


def _as_logged(record: dict[str, Any]) -> str:
    module = str(record.get("name", "")).rpartition(".")[2]
    # Only the level, the process and the module are ever read from a header.
    header = f"(Process pid={record.get('process', 0)}) {record.get('levelname', 'INFO')} "
    header += f"01-01 00:00:00 [{module}.py:0] "
    text = f"{record.get('message', '')}\n{record.get('exc_info', '')}"
    # A collector's record has no logger's name, and its message is the line as it was written.
    return "".join(f"{header[:200] if module else ''}{part}\n" for part in text.split("\n") if part)
