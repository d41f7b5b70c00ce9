"""The history file. When it cannot be written, monitoring goes on: writes wait, and nothing is destroyed."""

import logging
import sqlite3
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from specwatch.history.schema import ADDED_IN_FORMAT_2, FORMAT_VERSION, INDEXES, MOST_ROWS, TABLES
from specwatch_probes.errors import InputError

FILE_NAME = "history.sqlite"
MOST_WAITING_WRITES = 5_000
RETRY_SECONDS = 5.0
PRUNE_EVERY_ROWS = 200

log = logging.getLogger("specwatch")


class NewerFormatError(sqlite3.DatabaseError):
    """Written by a later release, so this one must not touch it."""


class Database:
    def __init__(self, folder: Path, *, lock_wait_seconds: float = 0.05) -> None:
        """The default wait is short because `serve` writes from its event loop."""
        self.path = folder / FILE_NAME
        # Why writes are waiting.
        self.problem: str | None = None
        self._lock_wait_seconds = lock_wait_seconds
        self._connection: sqlite3.Connection | None = None
        self._waiting: deque[tuple[str, Sequence[Any]]] = deque(maxlen=MOST_WAITING_WRITES)
        self._rows_added: dict[tuple[str, str], int] = {}
        self._retry_at = 0.0

    @classmethod
    def existing(cls, folder: Path) -> "Database":
        """For commands that work on what `serve` wrote."""
        database = cls(folder, lock_wait_seconds=5.0)
        if not database.path.is_file():
            raise InputError(
                f"there is no history in {folder}: run `specwatch serve`, or give its --data-dir"
            )
        return database

    def add(self, table: str, server: str, *values: object) -> None:
        self.write(f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", server, *values)
        added = self._rows_added.get((table, server), 0)
        self._rows_added[table, server] = added + 1
        if added % min(PRUNE_EVERY_ROWS, MOST_ROWS[table] // 10) == 0:
            newest_surplus = (
                f"SELECT rowid FROM {table} WHERE server = ?1 ORDER BY rowid DESC LIMIT 1 OFFSET ?2"
            )
            self.write(
                f"DELETE FROM {table} WHERE server = ?1 AND rowid <= ({newest_surplus})",
                server,
                MOST_ROWS[table],
            )

    def erase(self, server: str) -> None:
        for table in (*MOST_ROWS, "state"):
            self.write(f"DELETE FROM {table} WHERE server = ?", server)
            self._rows_added.pop((table, server), None)

    def write(self, statement: str, *values: object) -> None:
        """Takes effect at the next `commit`."""
        self._waiting.append((statement, values))

    def commit(self, *, force: bool = False) -> None:
        if not (force or self._waiting or self.problem) or (not force and time.monotonic() < self._retry_at):
            return
        try:
            connection = self._connection = self._connection or self._connect_for_writing()
            with connection:
                for statement, values in self._waiting:
                    connection.execute(statement, values)
        except (sqlite3.Error, OSError) as error:
            if not self.problem:
                log.warning("history is not being saved: %s: %s", self.path, error)
            self.problem = f"{self.path}: {error}"
            self._retry_at = time.monotonic() + RETRY_SECONDS
            self._disconnect()
        else:
            self._waiting.clear()
            if self.problem:
                log.info("history is being saved again")
            self.problem = None

    def commit_or_fail(self) -> None:
        self.commit(force=True)
        if self.problem:
            raise InputError(f"cannot write the history {self.problem}")

    def read(self, query: str, *values: object) -> list[Any]:
        """Raises `InputError` when the file cannot be read. Safe to call from any thread."""
        try:
            with closing(self._connect_for_reading()) as connection:
                # A reader must not upgrade the file, so it sees the tables that are missing as empty.
                if _format_of(connection) == 1:
                    connection.execute("PRAGMA temp_store = MEMORY")
                    for name, columns in ADDED_IN_FORMAT_2.items():
                        connection.execute(f"CREATE TEMP TABLE {name} ({columns})")
                return connection.execute(query, values).fetchall()
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"cannot read the history {self.path}: {error}") from error

    def outside_changes(self) -> int | None:
        """A number that moves when another process has written, as `specwatch baseline` does."""
        try:
            return self._connection.execute("PRAGMA data_version").fetchone()[0] if self._connection else None
        except sqlite3.Error:
            return None

    def close(self) -> None:
        if self._waiting:
            self.commit(force=True)
        self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def _connect_for_writing(self) -> sqlite3.Connection:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(self.path, timeout=self._lock_wait_seconds)
        try:
            is_outdated = _format_of(connection) < FORMAT_VERSION
            # A commit then survives a kill without waiting for the disk, and readers never block it.
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
            if is_outdated:
                connection.executescript(
                    f"BEGIN; {TABLES} {INDEXES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
                )
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _connect_for_reading(self) -> sqlite3.Connection:
        uri = f"{self.path.resolve().as_uri()}?mode=ro"
        connection = sqlite3.connect(uri, uri=True, timeout=self._lock_wait_seconds)
        try:
            _format_of(connection)
        except sqlite3.DatabaseError as error:
            connection.close()
            # On a read-only disk the log's index cannot be made; with no log, the file alone is whole.
            no_index = getattr(error, "sqlite_errorname", "").startswith(
                ("SQLITE_CANTOPEN", "SQLITE_READONLY")
            )
            if not no_index or self.path.with_name(f"{FILE_NAME}-wal").exists():
                raise
            connection = sqlite3.connect(f"{uri}&immutable=1", uri=True)
            _format_of(connection)
        return connection


def _format_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise NewerFormatError(
            f"its format is {version}, from a newer specwatch; this one knows {FORMAT_VERSION}"
        )
    return version
