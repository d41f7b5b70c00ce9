"""Starts a server on loopback, and waits for things that happen in real time."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_until(condition, seconds=60, explain=lambda: "it never happened"):
    """The first true answer of `condition`."""
    deadline = time.monotonic() + seconds
    while not (answer := condition()):
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)
    return answer


@contextmanager
def listening(command, port, explain=lambda: "it is not ready", **options):
    """Yields the process once it answers /-/ready, and kills it afterwards."""
    process = subprocess.Popen(command, **options)

    def is_ready():
        assert process.poll() is None, f"{command[0]} has exited: {explain()}"
        with suppress(httpx.TransportError):
            return client.get(f"http://127.0.0.1:{port}/-/ready").is_success

    try:
        with httpx.Client(trust_env=False, verify=False) as client:
            wait_until(is_ready, explain=explain)
        yield process
    finally:
        process.kill()
        process.wait()
