"""Opens the files that users name. `-` is standard input."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, TextIO

from specwatch_probes.errors import InputError
from specwatch_probes.text import without_colour

MAX_TEXT_CHARS = 4 << 20


@contextmanager
def open_bytes(path: Path, what: str) -> Iterator[BinaryIO]:
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from error


@contextmanager
def open_text(path: Path, what: str, errors: str = "strict") -> Iterator[TextIO]:
    with open_bytes(path, what) as stream:
        try:
            yield io.TextIOWrapper(stream, "utf-8-sig", errors)
        except UnicodeDecodeError as error:
            raise InputError(f"the {what} {path} is not UTF-8 text") from error


def read_text(path: Path, what: str) -> str:
    with open_text(path, what) as stream:
        text = stream.read(MAX_TEXT_CHARS + 1)
    if len(text) > MAX_TEXT_CHARS:
        raise InputError(f"the {what} {path} is over {MAX_TEXT_CHARS >> 20} MiB")
    return without_colour(text)
