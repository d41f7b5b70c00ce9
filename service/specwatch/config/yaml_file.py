# mypy: disable-error-code="valid-type, attr-defined"
"""The YAML config file. Unknown keys are errors, and no error repeats a value, which may be a secret."""

import os
from dataclasses import MISSING, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError, create_model

from specwatch.checks.registry import CHECK_IDS, CHECKS
from specwatch.config.prompts import load_prompts
from specwatch.engine.probes import PROBE_KINDS
from specwatch.model.settings import Budgets, ServerSettings, Thresholds, Waiver
from specwatch_probes.client.address import parse_address
from specwatch_probes.client.endpoint import Endpoint
from specwatch_probes.errors import InputError
from specwatch_probes.files import read_text

MAX_SERVERS = 500
MAX_CONFIG_CHARS = 256 << 10

_ProbeKind = Literal[PROBE_KINDS]
_Line = Annotated[str, StringConstraints(pattern=r"^[^\x00-\x1f\x7f-\x9f]+$", max_length=200)]
_HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
_HeaderValue = Annotated[str, StringConstraints(pattern=r"^[ -~]+$", strip_whitespace=True)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    def given(self) -> dict[str, Any]:
        return {key: value for key, value in self if value is not None}


def _section(settings: type, **types: object) -> Any:
    """The keys of one of the settings' classes, within the bounds that it states."""
    keys: dict[str, Any] = {}
    for each in fields(settings):
        bounded = Annotated[types.get(each.name, each.type), Field(**each.metadata)]
        keys[each.name] = (bounded, ...) if each.default is MISSING else (bounded | None, None)
    return create_model(settings.__name__, __base__=_Section, **keys)


_Budgets, _Thresholds = _section(Budgets), _section(Thresholds)
_Waiver = _section(Waiver, check=Literal[CHECK_IDS], reason=_Line, kind=_Line)


class _Shared(_Section):
    """Keys that can stand at the top, for all servers, or under one."""

    probes: bool | None = None
    probes_off: list[_ProbeKind] | None = None
    risky: bool | None = None
    prompts: Path | None = None
    key_file: Path | None = None
    headers: dict[_HeaderName, _HeaderValue] | None = None
    ca_file: Path | None = None
    budgets: _Budgets = Field(default_factory=_Budgets)
    thresholds: _Thresholds = Field(default_factory=_Thresholds)
    waivers: list[_Waiver] = Field(default_factory=list)


class _Server(_Shared):
    url: str | None = None
    name: _Line | None = None
    probe_url: str | None = None
    model: _Line | None = None
    log: Path | None = None
    baseline: Path | None = None


class _File(_Server):
    servers: list[_Server] = Field(default_factory=list, max_length=MAX_SERVERS)


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML would silently keep only the last of two equal keys.
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(context="a key is repeated", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(path: Path, url: str | None) -> list[ServerSettings]:
    """The file's servers. With `url`, that server alone, with its own entry's settings if it has one."""
    file = _parse(path)
    if file.servers and (
        misplaced := sorted(file.given().keys() - _Shared.model_fields.keys() - {"servers"})
    ):
        raise InputError(f"the config {path}: {misplaced[0]} belongs under an entry of servers")
    entries = file.servers or [_Server(**{key: getattr(file, key) for key in _own_keys()})]
    if url:
        wanted = parse_address(url).url
        listed = (each for each in entries if each.url and parse_address(each.url).url == wanted)
        unlisted = _Server() if file.servers else entries[0]
        entries = [next(listed, None) or unlisted.model_copy(update={"url": url})]
    elif any(entry.url is None for entry in file.servers):
        raise InputError(f"the config {path}: each entry of servers needs a url")
    servers = [_settings(file, entry, path.parent) for entry in entries]
    if len({server.name for server in servers}) < len(servers):
        raise InputError(f"the config {path}: two servers have the same name or url")
    return servers


def _own_keys() -> set[str]:
    return _Server.model_fields.keys() - _Shared.model_fields.keys()


def _parse(path: Path) -> _File:
    text = read_text(path, "config")
    if len(text) > MAX_CONFIG_CHARS:
        raise InputError(f"the config {path} is over {MAX_CONFIG_CHARS >> 10} KiB")
    try:
        return _File.model_validate(yaml.load(text, _Loader) or {})
    except ValidationError as error:
        first = error.errors()[0]
        # A slip such as `{X-Api-Key:secret}` makes a secret part of a key.
        parts = [str(part).replace(":", " ").partition(" ")[0] for part in first["loc"]]
        if "headers" in parts:
            raise InputError(f"the config {path}: each of headers must be `Name: value`, in ASCII") from None
        key = ".".join(parts) or "its top level"
        reason = f"unknown key {key}" if first["type"] == "extra_forbidden" else f"{key}: {first['msg']}"
        raise InputError(f"the config {path}: {reason}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f" ({error.context})" if error.context else ""
        raise InputError(f"the config {path} is not valid YAML at line {line}{context}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise InputError(f"the config {path} is not valid YAML, or holds an impossible date") from None


def _settings(top: _File, entry: _Server, folder: Path) -> ServerSettings:
    merged = {key: value for key, value in top.given().items() if key in _Shared.model_fields} | entry.given()
    paths = {
        key: folder / os.path.expanduser(value) for key, value in merged.items() if isinstance(value, Path)
    }
    waivers = tuple(Waiver(**waiver.given()) for waiver in top.waivers + entry.waivers)
    if vague := [each.check for each in waivers if not (each.kind or CHECKS[each.check].usual_fault)]:
        raise InputError(f"a waiver of {vague[0]} needs a kind; `specwatch check` prints it with the finding")
    endpoint = None
    if entry.url:
        endpoint = Endpoint(
            parse_address(entry.url),
            probe_address=parse_address(entry.probe_url) if entry.probe_url else None,
            key_file=paths.get("key_file"),
            headers=merged.get("headers", {}),
            ca_file=paths.get("ca_file"),
        )
    return ServerSettings(
        name=entry.name or (endpoint.address.url if endpoint else ""),
        endpoint=endpoint,
        log=paths.get("log"),
        baseline=paths.get("baseline"),
        probes=merged.get("probes", True),
        probes_off=frozenset(merged.get("probes_off", ())),
        risky=merged.get("risky", False),
        model=entry.model,
        prompts=load_prompts(paths["prompts"]) if "prompts" in paths else (),
        waivers=waivers,
        budgets=Budgets(**top.budgets.given() | entry.budgets.given()),
        thresholds=Thresholds(**top.thresholds.given() | entry.thresholds.given()),
    )
