"""Reduces all that was typed or pasted to the arguments that bear on the cache layout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from specwatch.layout.launch import UnsupportedError
from specwatch.plan.flags import Flag, split_flags, values_by_name
from specwatch.plan.launch_line import Command, read_command, read_pasted
from specwatch.plan.manifests import config_arguments
from specwatch.plan.shell import ASSIGNMENT
from specwatch_probes.errors import InputError
from specwatch_probes.files import read_text

LAUNCH_FILES = (".yaml", ".yml", ".sh")
# These take all words up to the next flag, so none of them is the model.
LISTS = (
    "--api-key",
    "--served-model-name",
    "--lora-modules",
    "--allowed-media-domains",
    "--logits-processors",
)
# To ignore one of these would give a wrong answer. With the value that is named, it changes nothing.
UNMODELLED = {
    "--prefill-context-parallel-size": "1",
    "-pcp": "1",
    "--kv-cache-dtype-skip-layers": None,
    "--disable-sliding-window": None,
    "--use-replayssm": None,
    "--no-swa-bounded-replay": None,
    "VLLM_KV_CACHE_LAYOUT": "",
    "VLLM_MLA_DISABLE": "0",
    "VLLM_ALLOW_CHUNKED_LOCAL_ATTN_WITH_HYBRID_KV_CACHE": "1",
}


@dataclass(frozen=True)
class Arguments:
    command: Command
    kept: list[str]
    # Names only. An ignored value goes no further, as it may be a key.
    ignored: list[str]


def reduce_arguments(words: list[str], options: Mapping[str, tuple[str, bool]]) -> Arguments:
    """`options` has, for each spelling of ours, its long name and whether it takes a value."""
    before, command, after = _find_command(words, options)
    flags = split_flags(command.arguments)
    for path in values_by_name([flag for flag in flags + after if flag.name == "--config"]).values():
        text = read_text(Path(command.on_host(path)), "vLLM config")
        flags = split_flags(config_arguments(text, path)) + flags
    # The last value counts, so what is typed around a pasted line overrides it.
    parts = ([_spelt_out(flag, options) for flag in part] for part in (flags, before, after))
    flags = [flag for part in parts for flag in _with_model_flag(part, options)]
    known = [replace(flag, name=options[flag.name][0]) for flag in flags if flag.name in options]
    valued = values_by_name([flag for flag in known if options[flag.name][1]])
    kept = [f"{name}={value}" for name, value in valued.items()]
    kept += [flag.name for flag in known if not options[flag.name][1]]

    others = [(flag.name, flag.values) for flag in flags if flag.name not in (*options, "--config")]
    others = [*((name, (value,)) for name, value in command.environment.items()), *others]
    for name, values in others:
        if name in UNMODELLED and values[:1] != (UNMODELLED[name],):
            raise UnsupportedError(f"{name} changes the cache layout by rules that plan does not follow")
    return Arguments(command, kept, list(dict.fromkeys(name for name, _ in others)))


def _find_command(
    words: list[str], options: Mapping[str, tuple[str, bool]]
) -> tuple[list[Flag], Command, list[Flag]]:
    """The launch, and what was typed before and after it."""
    start = 0
    for flag in split_flags(words):
        if flag.name not in options:
            break
        # Words beyond its value begin the launch.
        surplus = max(len(flag.values) - 1, 0)
        start += len(flag.words) - surplus
        if surplus:
            break
    before, rest = split_flags(words[:start]), words[start:]
    if rest and (rest[0] == "-" or (rest[0].endswith(LAUNCH_FILES) and len(rest[0].split()) == 1)):
        return before, read_pasted(read_text(Path(rest[0]), "launch line")), split_flags(rest[1:])
    return before, read_command(rest), []


def _spelt_out(flag: Flag, options: Mapping[str, tuple[str, bool]]) -> Flag:
    """vLLM takes any unique beginning of a flag, such as --tensor-parallel."""
    if not flag.name.startswith("--") or flag.name in options:
        return flag
    meant = sorted({name for spelling, (name, _) in options.items() if spelling.startswith(flag.name)})
    if len(meant) > 1:
        raise InputError(f"{flag.name} could be {' or '.join(meant)}")
    return replace(flag, name=meant[0]) if meant else flag


def _with_model_flag(flags: list[Flag], options: Mapping[str, tuple[str, bool]]) -> list[Flag]:
    """A word that no flag takes is the model, wherever it stands."""
    named = [flag for flag in flags if flag.name]
    loose = [word for flag in flags if not flag.name or flag.name in options for word in _surplus(flag)]
    if len(loose) > 1 or any(word.startswith("-") or ASSIGNMENT.match(word) for word in loose):
        raise InputError("an argument is neither the model nor a flag; is a JSON value unquoted?")
    if not (loose or any(flag.name == "--model" for flag in flags)):
        loose = [word for flag in flags if flag.name not in LISTS for word in _surplus(flag)][-1:]
    return named + [Flag("--model", (), (word,), (word,)) for word in loose]


def _surplus(flag: Flag) -> tuple[str, ...]:
    return flag.values[1:] if flag.name else flag.values
