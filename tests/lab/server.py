"""Starts and stops the lab's vLLM, one server at a time.

`python -m tests.lab.server SCENARIO PORT [vllm flags]` runs one in the foreground.
"""

import fcntl
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx

from tests.lab.scenarios import DRAFT_FAULTS, SCENARIOS, SWITCHES
from tests.support.contract import samples, total

HERE = Path(__file__).resolve().parent
START_SECONDS = 300

ENVIRONMENT = {
    "PYTHONPATH": str(HERE / "plugin"),
    "PYTHONUNBUFFERED": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    # The worker runs inside the engine: one process less to start, and none that spins on a queue.
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    # A step is bound by memory. A second thread gains nothing there, and loses when its core is taken.
    "OMP_NUM_THREADS": "1",
}


class LabError(Exception):
    pass


def lab_folder():
    return Path(os.environ.get("SPECWATCH_LAB") or "~/.cache/specwatch-lab").expanduser().resolve()


def installed_python(release=None):
    folder = lab_folder()
    python = folder / (release or "") / "bin" / "python"
    if not (python.exists() and (folder / "models").is_dir()):
        raise LabError(f"There is no {python}. Run: tests/lab/install.sh {folder} {release or ''}")
    return python


def older_environment(release):
    if release is None:
        return {}
    environment = {"VLLM_CPU_KVCACHE_SPACE": "2"}
    if release in ("0.11.0", "0.9.2"):
        environment["VLLM_CPU_OMP_THREADS_BIND"] = "all"
    if release == "0.9.2":
        environment |= {"VLLM_USE_V1": "0", "LD_LIBRARY_PATH": str(lab_folder() / release / "cxx" / "lib")}
    return environment


def unused_port(wanted):
    """Checked first, or whatever already listens there could pass for the new server."""
    try:
        with socket.create_server(("127.0.0.1", wanted or 0)) as listener:
            return listener.getsockname()[1]
    except OSError as error:
        raise LabError(f"Port {wanted} is not free: {error.strerror}") from error


def take_lock():
    lock = (lab_folder() / "server.lock").open("w")
    # A server that was just stopped needs a moment to let go, which is not worth a message.
    notice = threading.Timer(3, print, ["Waiting for another lab server to stop."], {"file": sys.stderr})
    notice.start()
    fcntl.flock(lock, fcntl.LOCK_EX)
    notice.cancel()
    return lock


class LabServer:
    """One vLLM and its children, from a Scenario or its name. With no `log` it writes to our output."""

    def __init__(self, scenario, flags, port, log=None, k=None):
        if isinstance(scenario, str) and scenario not in SCENARIOS:
            raise LabError(f"There is no scenario {scenario!r}. Choose from: {', '.join(SCENARIOS)}")
        self.scenario, self.flags, self.log, self.k = scenario, flags, log, k
        self._setup = (SCENARIOS[scenario] if isinstance(scenario, str) else scenario).with_k(k)
        self._fault_file = lab_folder() / "fault"
        command = [installed_python(self._setup.release), "-P", HERE / "launch.py", "serve"]
        command += self._setup.with_flags(flags)
        # The server inherits the lock, so it lasts exactly as long as the server's processes do.
        with take_lock() as lock, log.open("w") if log else open(os.dup(1), "w") as output:
            self.port = unused_port(port)
            self.url = f"http://127.0.0.1:{self.port}"
            self.set_fault(None)
            self._process = subprocess.Popen(
                [*command, "--host=127.0.0.1", f"--port={self.port}", "--enforce-eager"],
                cwd=lab_folder(),
                env=self._environment(),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )

    def _environment(self):
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("VLLM_")}
        return {
            **inherited,
            **ENVIRONMENT,
            **older_environment(self._setup.release),
            "PYTHONDONTWRITEBYTECODE": "",
            "LAB_CHANGES": ",".join(self._setup.changes),
            "LAB_FAULT_FILE": str(self._fault_file),
        }

    def set_fault(self, name, *, step_seconds=0.0):
        """Switches one of DRAFT_FAULTS on, or none, and holds each step to that least time."""
        if name and (SWITCHES not in self._setup.changes or name not in DRAFT_FAULTS):
            raise LabError(f"{self.scenario} has no fault {name!r} to switch on.")
        # Renamed into place, since the engine may read it at any moment.
        pending = self._fault_file.with_suffix(".pending")
        pending.write_text(json.dumps([name, step_seconds]))
        pending.replace(self._fault_file)

    def is_healthy(self):
        try:
            return (
                self._process.poll() is None
                and httpx.get(f"{self.url}/health", timeout=10, trust_env=False, verify=False).is_success
            )
        except httpx.TransportError:
            return False

    def requests_answered(self):
        page = httpx.get(f"{self.url}/metrics", timeout=10, trust_env=False, verify=False).text
        return total(samples(page), "request_success_total")

    def comes_up(self):
        """Waits until the server answers or has died."""
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None:
            if self.is_healthy():
                return True
            if time.monotonic() > deadline:
                raise LabError(f"{self.scenario} did not start in {START_SECONDS} s. See {self.log}")
            time.sleep(0.2)
        return False

    def wait(self):
        return self._process.wait()

    def shut_down(self):
        """As a service manager does."""
        self._process.terminate()
        self._process.wait(START_SECONDS)

    def stop(self):
        # It holds nothing worth a graceful exit, which takes seconds and ends the log in tracebacks.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._process.stdin.close()


class Lab:
    """Keeps the last server running, so that tests in a row can share it."""

    def __init__(self, log_folder):
        self._log_folder = log_folder
        self._server = None

    def start(self, scenario, *flags, port=None, k=None):
        """A healthy server with no fault switched on. A reused one keeps its cache and its counters."""
        server = self._server
        if (
            server
            and (server.scenario, server.flags, server.k) == (scenario, flags, k)
            and port in (None, server.port)
            and server.is_healthy()
        ):
            server.set_fault(None)
            return server
        return self._up(self._launch(scenario, flags, port, k))

    def restart(self):
        """A graceful stop, and the same server again on its port and its log."""
        old = self._server
        old.shut_down()
        return self._up(self._launch(old.scenario, old.flags, old.port, old.k, old.log))

    def crash(self, scenario):
        """The log of a scenario that dies at start-up."""
        server = self._launch(scenario, (), None)
        came_up = server.comes_up()
        self.stop()
        if came_up:
            raise LabError(f"{scenario} should have died at start-up. See {server.log}")
        return server.log

    def stop(self):
        if self._server:
            self._server.stop()
            self._server = None

    def _up(self, server):
        if not server.comes_up():
            self.stop()
            ending = server.log.read_text()[-3000:]
            raise LabError(f"{server.scenario} died at start-up. {server.log} ends:\n{ending}")
        return server

    def _launch(self, scenario, flags, port, k=None, log=None):
        self.stop()
        log = log or Path(tempfile.mkdtemp(dir=self._log_folder)) / "vllm.log"
        self._server = LabServer(scenario, flags, port, log, k)
        return self._server


def main(arguments):
    if len(arguments) < 2 or not arguments[1].isdigit():
        return "usage: python -m tests.lab.server SCENARIO PORT [vllm flags]"
    scenario, port, *flags = arguments
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        server = LabServer(scenario, tuple(flags), int(port))
        try:
            return server.wait()
        finally:
            server.stop()
    except KeyboardInterrupt:
        return 0
    except LabError as error:
        return str(error)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
