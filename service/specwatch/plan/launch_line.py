"""Reduces a pasted `vllm serve` line to the arguments that bear on the cache layout."""

import json
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from specwatch.layout.launch import UnsupportedError
from specwatch_probes.errors import InputError

FLAG = re.compile(r"(--[a-z][a-z0-9_-]*|-[a-zA-Z]{1,4})((?:\.[\w+-]+)*)(?:=(.*))?", re.DOTALL)
VARIABLE = re.compile(r"([A-Z][A-Z0-9_]*)=.*", re.DOTALL)
COMMAND_WORD = re.compile(r"(.*/)?(vllm|python[\d.]*)|serve|-m|vllm\.entrypoints\..*")
# Their value is skipped even when it looks like a flag.
SECRET_FLAGS = ("--api-key", "--hf-token")
# To ignore one of these would give a wrong answer. With the value 1, a size changes nothing.
UNMODELLED = (
    "--decode-context-parallel-size",
    "-dcp",
    "--prefill-context-parallel-size",
    "-pcp",
    "--kv-cache-dtype-skip-layers",
    "--disable-sliding-window",
    "--use-replayssm",
    "--hf-config-path",
    "--config",
    "VLLM_KV_CACHE_LAYOUT",
    "VLLM_MLA_DISABLE",
)


def reduce_launch_line(words: list[str], takes_value: Mapping[str, bool]) -> tuple[list[str], list[str]]:
    """The arguments to parse, and the names of those that were ignored. An ignored value goes no further."""
    pending = _split(words)[::-1]
    kept: list[str] = []
    ignored: list[str] = []
    dotted: dict[str, dict[str, Any]] = {}
    after_ignored_flag = has_target = False
    while pending:
        word = pending.pop()
        if not has_target and COMMAND_WORD.fullmatch(word):
            continue
        flag = FLAG.fullmatch(word)
        if flag is None:
            if after_ignored_flag:
                continue
            if variable := VARIABLE.fullmatch(word):
                ignored.append(_ignore(variable[1], None))
            elif has_target or word.startswith("-"):
                raise InputError("an argument is neither the model nor a flag; is a JSON value unquoted?")
            else:
                kept.append(word)
                has_target = True
            continue

        name, keys, value = flag[1].replace("_", "-"), flag[2], flag[3]
        after_ignored_flag = name not in takes_value
        if after_ignored_flag:
            ignored.append(_ignore(name, value or (pending[-1] if pending else None)))
            if name in SECRET_FLAGS and value is None and pending and pending[-1] not in takes_value:
                pending.pop()
            continue
        if takes_value[name] and value is None:
            if not pending or pending[-1].startswith("--"):
                raise InputError(f"{name} needs a value")
            value = pending.pop()
        if keys and value is not None:
            _set_nested(dotted.setdefault(name, {}), keys[1:].split("."), value)
        else:
            kept.append(name if value is None else f"{name}={value}")
    kept += [f"{name}={json.dumps(values)}" for name, values in dotted.items()]
    return kept, list(dict.fromkeys(ignored))


def _split(words: list[str]) -> list[str]:
    """The launch line may come as one quoted argument, line continuations included."""
    split: list[str] = []
    for word in words:
        try:
            is_line = re.match(r"\s*(\w+=\S*\s+)*(\S*/)?vllm\s+serve\s", word)
            split += shlex.split(re.sub(r"\\\r?\n", " ", word)) if is_line else [word]
        except ValueError as error:
            raise InputError(f"cannot split the launch line: {error}") from None
    return [word for word in split if word.strip() not in ("", "\\")]


def _ignore(name: str, value: str | None) -> str:
    if name in UNMODELLED and value != "1":
        raise UnsupportedError(f"{name} changes the cache layout by rules that plan does not follow")
    return name


def _set_nested(values: dict[str, Any], keys: list[str], text: str) -> None:
    """vLLM reads `--speculative-config.method mtp` as one field of that JSON object."""
    *parents, last = (key.replace("-", "_") for key in keys)
    for key in parents:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    values[last] = text
    with suppress(ValueError, RecursionError):
        values[last] = json.loads(text)
