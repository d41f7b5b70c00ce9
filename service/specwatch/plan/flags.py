"""Tells vLLM's flags from their values, in every spelling that vLLM takes."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from specwatch_probes.errors import InputError

FLAG = re.compile(r"(--[a-z][a-z0-9_-]*|-[a-zA-Z]{1,4})((?:\.[\w+-]+)*)(?:=(.*))?", re.DOTALL)
# These take no value, so the word after one may be the model. `--json` is our own.
SWITCH = re.compile(
    r"--(no|enable|disable(?!-access-log-for)|use|skip|trust|enforce|allow)-.*|--.*-(only|lb|metrics)|-ep|-h"
    r"|-dp[hem]|--(json|help|headless|grpc|async-scheduling|calculate-kv-scales|kv-sharing-fast-prefill"
    r"|numa-bind|return-tokens-as-token-ids|exclude-tools-when-tool-choice-none|log-error-stack"
    r"|interleave-mm-strings|fully-sharded-loras|aggregate-engine-logging|swa-bounded-replay)"
)
# The first value of these is never read as a short flag.
SECRETS = ("--api-key", "--hf-token")


@dataclass(frozen=True)
class Flag:
    # With hyphens. Empty for words that follow no flag, or a switch.
    name: str
    # The path into a JSON value: `--speculative-config.method`.
    keys: tuple[str, ...]
    # All words up to the next flag.
    values: tuple[str, ...]
    # As written.
    words: tuple[str, ...]


def split_flags(words: list[str]) -> list[Flag]:
    groups: list[list[str]] = []
    is_open = False
    for word in words:
        flag = FLAG.fullmatch(word)
        if is_open and len(groups[-1]) == 1 and _name(groups[-1][0]) in SECRETS and word[:2] != "--":
            flag = None
        if flag or not is_open:
            groups.append([word])
            is_open = flag is not None and flag[3] is None and not SWITCH.fullmatch(_name(flag[1]))
        else:
            groups[-1].append(word)
    return [_flag(group) for group in groups]


def values_by_name(flags: list[Flag]) -> dict[str, str]:
    """The last value of each. Dotted flags are fields of one JSON object."""
    values: dict[str, str] = {}
    dotted: dict[str, dict[str, Any]] = {}
    for flag in flags:
        if not flag.values:
            raise InputError(f"{flag.name} needs a value")
        if flag.keys:
            _set_nested(dotted.setdefault(flag.name, {}), flag.keys, flag.values[0])
            values[flag.name] = json.dumps(dotted[flag.name])
        else:
            values[flag.name] = flag.values[0]
    return values


def remove_flags(words: list[str], names: Collection[str]) -> tuple[list[str], dict[str, str]]:
    """The other words, untouched, and the values of these flags."""
    flags = split_flags(words)
    rest = [word for flag in flags for word in (flag.values[1:] if flag.name in names else flag.words)]
    return rest, values_by_name([flag for flag in flags if flag.name in names])


def _name(word: str) -> str:
    return word.replace("_", "-")


def _flag(words: list[str]) -> Flag:
    found = FLAG.fullmatch(words[0])
    if found is None:
        return Flag("", (), tuple(words), tuple(words))
    values = words[1:] if found[3] is None else [found[3]]
    return Flag(_name(found[1]), tuple(found[2].split(".")[1:9]), tuple(values), tuple(words))


def _set_nested(values: dict[str, Any], keys: tuple[str, ...], text: str) -> None:
    *parents, last = (key.replace("-", "_") for key in keys)
    for key in parents:
        if not isinstance(values.get(key), dict):
            values[key] = {}
        values = values[key]
    values[last] = text
    with suppress(ValueError, RecursionError):
        values[last] = json.loads(text)
