"""The options that `check` and `serve` share, and the settings that they make of a config file."""

from dataclasses import dataclass, replace
from pathlib import Path

from specwatch.config.prompts import load_prompts
from specwatch.model.settings import ServerSettings
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.errors import InputError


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
