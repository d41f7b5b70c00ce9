"""Where `--discover` finds its pods: a DNS name's addresses, or the targets of a Prometheus."""

import re
import socket
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit

from specwatch_probes.client.address import parse_address
from specwatch_probes.errors import InputError, ServerError
from specwatch_probes.prometheus.api import Prometheus
from specwatch_probes.prometheus.queries import DEPLOYMENT_LABELS, engine_targets
from specwatch_probes.text import printable

ANSWER_SECONDS = 20
# A target counts as vLLM if it gave vLLM's series within this time.
SEEN_SECONDS = 900


class Target(NamedTuple):
    url: str
    # Targets with the same one share a baseline.
    deployment: str
    # Its name in Kubernetes, where the source knows it.
    pod: str | None = None


class Source(Protocol):
    def look_up(self) -> list[Target]:
        """Blocks. Raises `SpecwatchError` unless the list is whole."""


def parse_source(
    text: str, matchers: Sequence[tuple[str, str]], connect: Callable[[str], Prometheus]
) -> Source:
    kind, _, rest = text.strip().partition(":")
    if kind == "prometheus" and rest:
        return PrometheusTargets(connect(rest), matchers)
    found = re.fullmatch(r"([\w.-]{1,253}):(\d{1,5})", rest, re.ASCII)
    if kind == "dns" and found and 0 < int(found[2]) < 1 << 16:
        return DnsName(found[1], int(found[2]))
    # It may hold a password, so it is not repeated.
    raise InputError("--discover takes dns:NAME:PORT or prometheus:URL")


class DnsName(NamedTuple):
    name: str
    port: int

    def look_up(self) -> list[Target]:
        try:
            records = socket.getaddrinfo(self.name, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ServerError(f"cannot resolve {self.name}: {error}") from error
        # In a dual-stack cluster each pod has an address of both families.
        hosts = {address[0] for family, *_, address in records if family == socket.AF_INET}
        hosts = hosts or {f"[{address[0]}]" for *_, address in records}
        return sorted(Target(f"http://{host}:{self.port}", f"{self.name}:{self.port}") for host in hosts)


class PrometheusTargets:
    """Addresses come from the list of targets alone. A scraped page can forge a series' `instance`."""

    def __init__(self, prometheus: Prometheus, matchers: Sequence[tuple[str, str]]) -> None:
        self._prometheus, self._query = prometheus, engine_targets(matchers, SEEN_SECONDS)
        self._known: set[tuple[str, str]] = set()

    def look_up(self) -> list[Target]:
        prometheus = self._prometheus
        engines = prometheus.get("query", {"query": self._query}, seconds=ANSWER_SECONDS)
        listed = prometheus.get("targets", {"state": "active"}, seconds=ANSWER_SECONDS)
        if warnings := engines.warnings + listed.warnings:
            raise ServerError(f"{prometheus.url} gave a partial answer: {warnings[0]}")
        try:
            # One that has been down for long stays, or its outage would end by itself.
            wanted = self._known | {_identity(each["metric"]) for each in engines.data["result"]}
            active = [each for each in listed.data["activeTargets"] if _identity(each["labels"]) in wanted]
            targets = [_target(each["scrapeUrl"], each["labels"]) for each in active]
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise ServerError(f"{prometheus.url} gave an answer that is not Prometheus's") from error
        if not targets:
            # A Prometheus that has just started lists none.
            raise ServerError(f"no target of {prometheus.url} gives vLLM's series; check --match")
        self._known = {_identity(each["labels"]) for each in active}
        return sorted(targets, key=lambda each: (each.url, each.deployment))


def _identity(labels: dict[str, str]) -> tuple[str, str]:
    return labels.get("job", ""), labels.get("instance", "")


def _target(scrape_url: str, labels: dict[str, str]) -> Target:
    parts = urlsplit(scrape_url)
    prefix = parts.path if parts.path.endswith("/metrics") else ""
    deployment = "/".join(labels[name] for name in DEPLOYMENT_LABELS if name in labels)
    pod = printable(labels.get("pod", ""), 253) or None
    return Target(parse_address(f"{parts.scheme}://{parts.netloc}{prefix}").url, printable(deployment), pod)
