"""Runs vLLM for as long as a block lasts, and leaves nothing of it behind."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from specwatch_probes.errors import InputError

HOST = "127.0.0.1"
# For vLLM to stop by itself, and then for what was killed to give its memory back.
STOP_SECONDS = ((signal.SIGTERM, 15.0), (signal.SIGKILL, 5.0))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def running(
    command: Sequence[str], environment: Mapping[str, str], log: Path
) -> Iterator[subprocess.Popen[bytes]]:
    with log.open("wb") as output:
        try:
            # In a session of its own, so that its engines and workers can be ended with it.
            process = subprocess.Popen(
                command,
                env={**os.environ, "PYTHONUNBUFFERED": "1", **environment},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
    with process:
        try:
            yield process
        finally:
            try:
                _stop(process)
            except BaseException:
                # A second Ctrl-C cuts the wait short, and must not leave the group alive.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        for sign, seconds in STOP_SECONDS:
            os.killpg(process.pid, sign)
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                process.poll()
                os.killpg(process.pid, 0)
                time.sleep(0.05)
