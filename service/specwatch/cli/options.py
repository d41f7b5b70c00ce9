"""The options that `check` and `serve` share, and the settings that they make."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from specwatch.config.prompts import load_prompts
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.errors import InputError

FILE = click.Path(path_type=Path, readable=False)

data_dir_option = click.option(
    "--data-dir",
    type=FILE,
    metavar="DIR",
    default=lambda: Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "specwatch",
    help="Where history is kept.  [default: $XDG_STATE_HOME/specwatch]",
)
server_name_option = click.option("--server", metavar="NAME", help="One server, by its `server` label.")


def listen_options(command: Callable[..., Any]) -> Callable[..., Any]:
    host = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
    port = click.option("--port", type=click.IntRange(0, 65_535), default=8147, show_default=True)
    return host(port(command))


@dataclass(frozen=True, slots=True)
class ServerOptions:
    url: str | None
    config: Path | None
    log: Path | None
    baseline: Path | None
    prompts: Path | None
    key_file: Path | None
    long_context: int | None
    no_probes: bool
    risky: bool

    def load(self) -> list[ServerSettings]:
        """The command line overrides the config file."""
        if self.config:
            from specwatch.config.yaml_file import load_config

            servers = load_config(self.config, self.url)
        else:
            endpoint = Endpoint(parse_address(self.url)) if self.url else None
            servers = [ServerSettings(endpoint.address.url if endpoint else "", endpoint)]
        if len(servers) > 1 and (self.log or self.baseline):
            raise InputError(
                "--log and --baseline belong to one server: put them under its entry in the config"
            )
        return [self._override(server) for server in servers]

    def _override(self, server: ServerSettings) -> ServerSettings:
        endpoint = server.endpoint
        return replace(
            server,
            endpoint=replace(endpoint, key_file=self.key_file) if endpoint and self.key_file else endpoint,
            log=self.log or server.log,
            baseline=self.baseline or server.baseline,
            prompts=load_prompts(self.prompts) if self.prompts else server.prompts,
            probes=server.probes and not self.no_probes,
            risky=server.risky or self.risky,
            budgets=replace(
                server.budgets, long_context_tokens=self.long_context or server.budgets.long_context_tokens
            ),
        )


def server_options(command: Callable[..., Any]) -> Callable[..., Any]:
    def file_option(name: str, text: str) -> Callable[..., Any]:
        return click.option(name, type=FILE, metavar="FILE", help=text)

    options = (
        file_option("--config", "Settings, in YAML."),
        file_option("--log", "vLLM's log."),
        file_option("--baseline", "A report saved by `check --save`, to compare with."),
        file_option("--prompts", "Fixed prompts of your own, one to a line."),
        file_option("--key-file", "The API key.  [default: $VLLM_API_KEY]"),
        click.option(
            "--long-context",
            type=click.IntRange(256, 1 << 21),
            metavar="TOKENS",
            help="The longest prompt to test the drafter with.  [default: 16384]",
        ),
        click.option("--no-probes", is_flag=True, help="Only read: send no prompts."),
        click.option("--risky", is_flag=True, help="Also send probes that may crash this server."),
    )
    for option in reversed(options):
        command = option(command)
    return command
