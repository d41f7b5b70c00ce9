"""One launch of `tune`: starts vLLM, measures it, and stops it."""

import asyncio
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkstemp

from specwatch.engine.journal import Journal
from specwatch.engine.one_shot import Question, inspect_files
from specwatch.engine.profiling import profile_server
from specwatch.model.profile import LoadPlan
from specwatch.model.report import Report
from specwatch.model.settings import ServerSettings
from specwatch.tune.advice import SCHEDULE, Config, K
from specwatch.tune.launch_line import LaunchLine
from specwatch.tune.process import HOST, free_port, running
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.client.http import HttpClient
from specwatch_probes.errors import InputError, ServerError
from specwatch_probes.log.redact import Redactor
from specwatch_probes.prompts.fixed import FixedPrompt

_TAIL_BYTES = 4096


class LaunchError(ServerError):
    def __init__(self, message: str, crash: Report | None) -> None:
        super().__init__(message)
        # What `check --log` makes of the log, if it finds a crash.
        self.crash = crash


@dataclass(slots=True)
class Launcher:
    line: LaunchLine
    prompts: Sequence[FixedPrompt]
    wait_seconds: float
    journal: Journal
    launches: int = 0

    async def __call__(self, config: Config | None, plan: LoadPlan) -> Report:
        self.launches += 1
        name = f"launch {self.launches} ({_described(config)})"
        port, key = free_port(), self.line.key
        endpoint = Endpoint(
            parse_address(f"{HOST}:{port}"), headers={"Authorization": f"Bearer {key}"} if key else {}
        )
        settings = ServerSettings(name, endpoint, prompts=tuple(self.prompts), load=plan)
        log, client, failure = _new_log(), HttpClient(endpoint), None
        try:
            self.journal.doing(f"{name}: waiting for vLLM to start")
            with running(self.line.command(config, port), self.line.environment, log) as process:
                try:
                    await self._wait(process, client)
                    report = await profile_server(
                        settings, client, lambda doing: self.journal.doing(f"{name}: {doing}")
                    )
                except ServerError as error:
                    # Read now, since stopping vLLM adds tracebacks of its own.
                    failure = _explained(f"{name} failed: {error}", log, client)
                    raise failure from error
                return _with_log(report, log)
        finally:
            if failure is None:
                log.unlink(missing_ok=True)
            await client.close()

    async def _wait(self, process: subprocess.Popen[bytes], client: HttpClient) -> None:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self.wait_seconds
        while not await client.is_healthy():
            if process.poll() is not None:
                raise ServerError(f"vLLM exited with status {process.returncode} before it served")
            if clock() > deadline:
                raise ServerError(
                    f"vLLM did not answer within {self.wait_seconds:.0f} s; --wait allows longer"
                )
            await asyncio.sleep(0.2)


def _described(config: Config | None) -> str:
    if config is None:
        return "no speculation"
    return "k = " + ", ".join(str(k) for *_, k in config.get(SCHEDULE, [[config[K]]]))


def _new_log() -> Path:
    """Only its owner may read it, since vLLM logs its arguments."""
    descriptor, path = mkstemp(prefix="specwatch-tune-", suffix=".log")
    with open(descriptor, "wb"):
        return Path(path)


def _read(log: Path) -> Report | None:
    with suppress(InputError):
        return inspect_files(Question(ServerSettings("", log=log), selected=["crash"])).report
    return None


def _with_log(report: Report, log: Path) -> Report:
    """vLLM works out the method from the drafter if the line names none, and says so only there."""
    logged = _read(log)
    return replace(report, server=replace(report.server, method=logged.server.method)) if logged else report


def _explained(message: str, log: Path, client: HttpClient) -> LaunchError:
    report = _read(log)
    if report and report.state == "regressed":
        return LaunchError(f"{message}. Its log is {log}", report)
    with log.open("rb") as file:
        file.seek(max(log.stat().st_size - _TAIL_BYTES, 0))
        lines = file.read().decode(errors="replace").strip().splitlines()
    last = f", and ends: {client.shown(Redactor().clean(lines[-1]))}" if lines else ", and is empty"
    return LaunchError(f"{message}. Its log is {log}{last}", None)
