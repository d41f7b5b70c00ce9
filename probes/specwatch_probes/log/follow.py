"""Follows a growing log through rotation."""

import os
import stat
from copy import deepcopy
from pathlib import Path
from typing import BinaryIO

from specwatch_probes.errors import InputError
from specwatch_probes.log.facts import LogFacts
from specwatch_probes.log.reader import CHUNK_BYTES, LogScanner, Redact, recognised

_REMEMBERED_BYTES = 1024


class LogFollower:
    """Holds the file open, so that the lines written just before a rename are not lost."""

    def __init__(self, path: str | os.PathLike[str], redact: Redact | None = None) -> None:
        self._path, self._redact = Path(path), redact
        self._scanner = LogScanner()
        self._file: BinaryIO | None = None
        self._last_read = b""

    def poll(self) -> LogFacts:
        """The facts so far. After an `InputError` it can be called again, from one thread at a time."""
        try:
            self._catch_up()
        except OSError as error:
            raise InputError(f"cannot read the log {self._path}: {error.strerror}") from error
        # The last line may still be growing, so it is read into a copy.
        snapshot = deepcopy(self._scanner)
        snapshot.end_file()
        return recognised(snapshot.facts(self._redact), self._path)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _catch_up(self) -> None:
        if self._file:
            self._read_new(self._file)
            # Rotation leaves the name free for a moment.
            if not self._path.exists() and os.fstat(self._file.fileno()).st_nlink:
                return
        named = self._path.stat()
        if not stat.S_ISREG(named.st_mode):
            raise InputError(f"cannot follow the log {self._path}: it is not a regular file")
        # After a rename the writer keeps to the old file until it reopens the name.
        if self._file and (not named.st_size or os.path.samestat(named, os.fstat(self._file.fileno()))):
            return
        successor = self._path.open("rb", buffering=0)
        self.close()
        self._file = successor
        self._begin_file(successor)
        self._read_new(successor)

    def _begin_file(self, file: BinaryIO) -> None:
        self._scanner.end_file()
        self._last_read = b""
        file.seek(0)

    def _read_new(self, file: BinaryIO) -> None:
        # A truncated file may already have grown past the old offset, so its size would not tell.
        known = len(self._last_read)
        if os.pread(file.fileno(), known, file.tell() - known) != self._last_read:
            self._begin_file(file)
        # Stopping at the present size keeps a fast writer from holding the poll for ever.
        size = os.fstat(file.fileno()).st_size
        while file.tell() < size and (chunk := file.read(CHUNK_BYTES)):
            self._last_read = (self._last_read + chunk[-_REMEMBERED_BYTES:])[-_REMEMBERED_BYTES:]
            try:
                self._scanner.feed(chunk)
            except InputError:
                if file.tell() == len(chunk):
                    # The file is refused for how it begins, so the next poll must meet that again.
                    self._begin_file(file)
                raise
