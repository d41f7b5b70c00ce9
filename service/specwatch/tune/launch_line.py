"""The user's `vllm serve` line, of which `tune` changes only the speculative config and the address."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from specwatch.plan.flags import split_flags
from specwatch.plan.launch_line import take_flags
from specwatch.tune.advice import Config, K
from specwatch.tune.process import HOST
from specwatch_probes.errors import InputError

CONFIG_FLAGS = ("--speculative-config", "-sc")
SHORTHANDS = {"--spec-method": "method", "--spec-model": "model", "--spec-tokens": K}
ADDRESS_FLAGS = ("--host", "--port", "--uds")
UNFIT_FLAGS = {
    "--disable-log-stats": "tune reads vLLM's counters",
    "--ssl-certfile": "tune speaks plain HTTP on loopback",
    "--headless": "tune needs the API server",
    "--grpc": "tune needs the HTTP API",
}
# What they start is not a child of ours, so it could be neither reached nor ended.
REMOTE_STARTERS = {"docker", "podman", "nerdctl", "docker-compose", "kubectl", "ssh", "sudo"}


@dataclass(frozen=True, slots=True)
class LaunchLine:
    # Without the speculative config and the address.
    words: list[str] = field(repr=False)
    environment: dict[str, str] = field(repr=False)
    config: Config
    key: str | None = field(repr=False)

    def command(self, config: Config | None, port: int) -> list[str]:
        speculation = [CONFIG_FLAGS[0], json.dumps(config)] if config else []
        return [*self.words, *speculation, "--host", HOST, "--port", str(port)]


def read_line(words: Sequence[str]) -> LaunchLine:
    environment, rest, values = take_flags(list(words), (*CONFIG_FLAGS, *SHORTHANDS, *ADDRESS_FLAGS))
    if not rest or rest[0].startswith("-"):
        raise InputError("the launch line must begin with its program, as in: tune -- vllm serve MODEL ...")
    if (program := PurePath(rest[0]).name) in REMOTE_STARTERS:
        raise InputError(
            f"tune cannot stop what {program} starts: save a profile of the server with and without "
            "speculation by `check --concurrency ... --save FILE`, and give tune the two files"
        )
    flags = {flag.name: flag.values for flag in split_flags(rest)}
    for name, reason in UNFIT_FLAGS.items():
        if name in flags:
            raise InputError(f"leave {name} out of the launch line: {reason}")
    key = next(iter(flags.get("--api-key", ())), environment.get("VLLM_API_KEY"))
    if key and not (key.isascii() and key.isprintable()):
        raise InputError("the API key on the launch line must be ASCII")
    return LaunchLine(rest, environment, _config(values), key)


def _config(values: dict[str, str]) -> Config:
    config: Config = {}
    for name in (name for name in CONFIG_FLAGS if name in values):
        try:
            config |= {**json.loads(values[name])}
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{name} is not a JSON object; is it in single quotes?") from None
    config |= {key: values[name] for name, key in SHORTHANDS.items() if name in values}
    if not (config.get("method") or config.get("model")):
        raise InputError(
            "the launch line has no drafter: add the --speculative-config to tune, with its method or model"
        )
    if not str(config.get(K) or 0).isdecimal():
        raise InputError(f"{K} must be a whole number")
    return config
