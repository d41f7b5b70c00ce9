"""Finds vLLM's own arguments in a launch line, a script or a manifest, as people keep them."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from itertools import takewhile

from specwatch.plan.flags import remove_flags
from specwatch.plan.manifests import Container, is_manifest, read_containers
from specwatch.plan.shell import ASSIGNMENT, assignments, split_script
from specwatch_probes.errors import InputError

LONGEST_TEXT = 1 << 18
DEEPEST_NESTING = 4

_PROGRAM = re.compile(r"(.*/)?vllm(@.*)?")
_MODULE = re.compile(r"vllm\.entrypoints\.[\w.]+")
_RUNTIME = re.compile(r"(.*/)?(docker|podman|nerdctl)")
_SCRIPT = re.compile(r"\bvllm(@\S+)?[\s\\]+serve\b|-m\s+vllm\.entrypoints|\b(docker|podman|nerdctl)\s+run\b")
_RUNTIME_SWITCH = re.compile(
    r"-[ditPq]+|--(rm|detach|interactive|tty|privileged|init|read-only|publish-all|quiet|replace"
    r"|no-healthcheck|oom-kill-disable|sig-proxy)"
)
_PINNED = re.compile(r"vllm(?:\[.*\])?(?:==|@)v?(0\.\d+).*")
# Vendors number their images by the date, so only 0.x is read as vLLM's version.
_TAGGED = re.compile(r"vllm[^/]*:(?:[^:]*?[-_]v|v|[^:]*?vllm[-_]?)?(0\.\d+)\.\d")
_PLATFORMS = ("ascend", "rocm", "cpu", "tpu", "xpu", "gaudi", "neuron")


@dataclass(frozen=True)
class Command:
    # What follows `vllm serve`.
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    image: str | None = None
    volumes: list[str] = field(default_factory=list)
    # From `uv run --with vllm==0.32.0` and the like.
    pinned: str | None = None

    @property
    def version(self) -> str | None:
        tagged = _TAGGED.search(self.image or "")
        return tagged[1] if tagged else self.pinned

    @property
    def platform(self) -> str | None:
        parts = re.split(r"[^a-z]+", (self.image or "").lower())
        named = next((name for name in _PLATFORMS if name in parts), None)
        return named or ("rocm" if any(name.startswith("VLLM_ROCM_") for name in self.environment) else None)

    def on_host(self, path: str) -> str:
        """Where a path of the container lies on this machine."""
        mounts = [volume.split(":")[:2] for volume in self.volumes if ":" in volume]
        for host, inside in sorted(mounts, key=lambda mount: -len(mount[1])):
            inside = inside.rstrip("/")
            if path.startswith("/") and f"{path}/".startswith(f"{inside}/"):
                return os.path.expanduser(re.sub(r"^\$[({]?(PWD|pwd)[)}]?", ".", host)) + path[len(inside) :]
        return path


def read_command(words: list[str]) -> Command:
    """Words with no `vllm serve` and no container in them are taken for vLLM's arguments."""
    words = [word for word in words if word.strip() not in ("", "\\")]
    return _only(_in_words(words, {}, 0)) or _bare(words)


def read_pasted(text: str) -> Command:
    if command := _only(_in_text(text, {}, 0)):
        return command
    commands = [] if is_manifest(text) else split_script(text, {})
    if len(commands) != 1 or not any(word.startswith("-") for word in commands[0]):
        raise InputError("the input holds no `vllm serve` line, and no container of a vLLM image")
    return _bare(commands[0])


def take_flags(words: list[str], names: Collection[str]) -> tuple[dict[str, str], list[str], dict[str, str]]:
    """For a line that is to be run: its leading variables, its words less these flags, and their values."""
    if len(words) == 1:
        commands = split_script(words[0], {})
        if len(commands) != 1:
            raise InputError("the launch line must be one command")
        words = commands[0]
    variables = list(takewhile(ASSIGNMENT.fullmatch, words))
    return assignments(variables), *remove_flags(words[len(variables) :], names)


def _bare(words: list[str]) -> Command:
    variables = list(takewhile(ASSIGNMENT.fullmatch, words))
    arguments = words[len(variables) :]
    return Command(arguments[arguments[:1] == ["serve"] :], assignments(variables))


def _only(commands: list[Command]) -> Command | None:
    if any(command != commands[0] for command in commands):
        raise InputError(f"the input starts vLLM {len(commands)} times; give one launch at a time")
    return commands[0] if commands else None


def _in_text(text: str, variables: dict[str, str], depth: int) -> list[Command]:
    if len(text) > LONGEST_TEXT:
        raise InputError(f"a launch line or manifest may have up to {LONGEST_TEXT >> 10} KiB")
    if depth > DEEPEST_NESTING:
        return []
    if depth == 0 and is_manifest(text):
        return [command for each in read_containers(text) for command in _in_container(each, depth + 1)]
    found: list[Command] = []
    exported = dict(variables)
    for words in split_script(text, variables):
        if words[0] == "export":
            exported |= assignments(words)
        elif words[0] not in ("echo", "printf", "pkill"):
            found += _in_words(words, exported, depth + 1)
    return found


def _in_words(words: list[str], variables: dict[str, str], depth: int) -> list[Command]:
    for index, word in enumerate(words):
        serves = _PROGRAM.fullmatch(word) and words[index + 1 : index + 2] == ["serve"]
        runs = _RUNTIME.fullmatch(word) and "run" in words[index + 1 : index + 3]
        is_script = _SCRIPT.search(word) or (index == depth == 0 and is_manifest(word))
        if not (serves or runs or is_script or _MODULE.fullmatch(word)):
            continue
        environment, rest = variables | assignments(words[:index]), words[index + 1 :]
        if runs:
            return _in_container(_docker_run(rest[rest.index("run") + 1 :]), depth + 1)
        if is_script:
            found = _in_text(word, environment, depth)
            return [replace(command, arguments=command.arguments + rest) for command in found]
        pins = (pin[1] for each in words[: index + 1] if (pin := _PINNED.search(each)))
        return [Command(rest[rest[:1] == ["serve"] :], environment, pinned=next(pins, None))]
    return []


def _in_container(container: Container, depth: int) -> list[Command]:
    words, image = container.words, container.image
    commands = _in_words(words, container.environment, depth) if depth <= DEEPEST_NESTING else []
    # vLLM's images start the server by themselves, so their arguments are vLLM's.
    is_vllm = image is None or ("vllm" in image.lower() and "router" not in image)
    is_program = words[:1] and re.fullmatch(
        r"(.*/)?((ba)?sh|python[\d.]*|sleep|tail|ray|curl|vllm)", words[0]
    )
    names_model = any(word.partition("=")[0] == "--model" for word in words)
    if not commands and words and not is_program and (is_vllm or names_model):
        # A list often has a flag and its value in one item.
        split = [part for word in words for part in (word.split(None, 1) if _has_value(word) else [word])]
        commands = [replace(_bare(split), environment=container.environment)]
    return [replace(command, image=image, volumes=container.volumes) for command in commands]


def _has_value(word: str) -> bool:
    return bool(re.match(r"--[\w.-]+\s+\S", word))


def _docker_run(words: list[str]) -> Container:
    options: dict[str, list[str]] = {}
    pending = words[::-1]
    while pending and pending[-1].startswith("-"):
        word = pending.pop()
        name, equals, value = word.partition("=")
        if not word.startswith("--") and word[1:2] in "evp" and word[2:] and word[2] != "=":
            name, value = word[:2], word[2:]
        elif not (equals or _RUNTIME_SWITCH.fullmatch(name)) and pending:
            value = pending.pop()
        options.setdefault(name, []).append(value)
    if not pending:
        raise InputError("the `docker run` line names no image")
    image = pending.pop()
    return Container(
        image,
        [word for value in options.get("--entrypoint", []) for word in value.split()] + pending[::-1],
        assignments(options.get("-e", []) + options.get("--env", [])),
        options.get("-v", []) + options.get("--volume", []),
    )
