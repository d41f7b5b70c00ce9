"""Finds the containers in a Compose file or a Kubernetes manifest, and reads vLLM's `--config` file."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from specwatch.plan.shell import assignments, expand, split_script
from specwatch_probes.errors import InputError

_KEY = re.compile(r"""(?:^[ \t-]*|[{,] *)["']?(?:image|command|args|entrypoint)["']? *:(?:\s|["\[])""", re.M)
_LARGEST_VALUE = 1 << 16


@dataclass(frozen=True)
class Container:
    image: str | None
    words: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    # As Docker writes them: `HOST:CONTAINER`.
    volumes: list[str] = field(default_factory=list)


def is_manifest(text: str) -> bool:
    return bool(_KEY.search(text))


def read_containers(text: str) -> list[Container]:
    seen: set[int] = set()

    def walk(node: Any) -> Iterator[Container]:
        # An alias repeats a node, and a chain of them could do so without end.
        if id(node) in seen or not isinstance(node, dict | list):
            return
        seen.add(id(node))
        if isinstance(node, dict) and not node.keys().isdisjoint(("command", "args", "entrypoint")):
            yield _container(node)
            return
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            # Compose keeps templates for its services under `x-`.
            yield from () if str(key).startswith("x-") else walk(child)

    return list(walk(_load(text, "the manifest")))


def config_arguments(text: str, source: str) -> list[str]:
    """Each key of the file is one of vLLM's flags."""
    match _load(text, source):
        case [dict(settings)]:
            return [word for key, value in settings.items() for word in _as_flag(str(key), value, source)]
    raise InputError(f"{source} must be a YAML mapping of vLLM's flags to their values")


def _as_flag(key: str, value: Any, source: str) -> list[str]:
    if isinstance(value, bool):
        return [f"--{key}" if value else f"--no-{key}"]
    if value is None or isinstance(value, list):
        return [f"--{key}={' '.join(_strings(value))}"] if value else []
    if not isinstance(value, dict):
        return [f"--{key}={value}"]
    text = ""
    try:
        for piece in json.JSONEncoder(default=str, skipkeys=True).iterencode(value):
            if len(text := text + piece) > _LARGEST_VALUE:
                raise ValueError
    except ValueError:
        raise InputError(f"{source}: {key[:40]} has over {_LARGEST_VALUE:,} characters") from None
    return [f"--{key}={text}"]


def _load(text: str, source: str) -> list[Any]:
    import yaml  # Slow to import, and most launch lines do without it.

    try:
        return list(yaml.safe_load_all(text))
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # The error's own text quotes the line, which may hold a key.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        hint = "; render a Helm chart with `helm template` first" if "{{" in text else ""
        raise InputError(f"{source} is not valid YAML{where}{hint}") from None


def _container(node: dict[Any, Any]) -> Container:
    environment = _environment(node.get("environment") or node.get("env"))
    words: list[str] = []
    for key in ("entrypoint", "command", "args"):
        if isinstance(value := node.get(key), str):
            # Compose writes a dollar that is meant for the container twice.
            commands = split_script(value.replace("$$", "$"), environment)
            words += [word for command in commands for word in command]
        else:
            words += [expand(word.replace("$$", "$"), environment) for word in _strings(value)]
    volumes = node.get("volumes")
    mounts = [
        f"{_strings([each.get('source')])[0]}:{_strings([each.get('target')])[0]}"
        for each in (volumes if isinstance(volumes, list) else ())
        if isinstance(each, dict)
    ]
    image = node.get("image")
    return Container(
        expand(image, {}) if isinstance(image, str) else None, words, environment, _strings(volumes) + mounts
    )


def _strings(values: Any) -> list[str]:
    items = values if isinstance(values, list) else []
    return [str(item) for item in items if not isinstance(item, list | dict)] or [""][: len(items)]


def _environment(entries: Any) -> dict[str, str]:
    if isinstance(entries, list):
        named = [(each.get("name"), each.get("value")) for each in entries if isinstance(each, dict)]
        pairs = [*named, *assignments(_strings(entries)).items()]
    else:
        pairs = list(entries.items()) if isinstance(entries, dict) else []
    return {
        name: expand(str(value), {})
        for name, value in pairs
        if isinstance(name, str) and isinstance(value, str | int | float)
    }
