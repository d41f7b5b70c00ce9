"""The settings and block sizes that vLLM logs as it starts, and where a new start begins."""

import math
import re
from dataclasses import replace
from enum import IntEnum
from typing import Any

from specwatch_probes.log.facts import LogFacts
from specwatch_probes.log.prefix import Line

# Every line that this module reads holds one of these.
FRAGMENTS = (
    " LLM engine (v",
    "non-default args: {",
    "args: Namespace(",
    " server version ",
    "  version ",
    "Using max model len",
    "attention backend out of",
    "cudagraph_mode=",
    "Dumping input data for",
    "lock size",
    "Padding mamba page size",
    "Mamba cache ",
    "kv cache group sizes",
    "Disabling fine-grained",
    " KV cache size: ",
    "Chunked prefill is enabled",
    "Creating v1 connector",
)


class Stage(IntEnum):
    """The lines that open a start, in the order in which they come. Any of them may be missing."""

    NONE = 0
    BANNER = 1
    ARGUMENTS = 2
    ENGINE = 3


def _message(pattern: str) -> re.Pattern[str]:
    """A custom log format may put anything first, but after a quote comes somebody's prompt."""
    return re.compile(rf"""(?:(?![Rr]equest )[^'"\\]){{0,200}}?(?:{pattern})""")


# Each number is followed by what ends it, so that a cut line never gives a smaller one.
_NUMBER = r"([1-9]\d{0,11})"
_OPENINGS = {
    Stage.BANNER: _message(r"vLLM (?:API )?server version |[^\x00-\x7f]  version "),
    Stage.ARGUMENTS: _message(r"non-default args: \{|args: Namespace\("),
    Stage.ENGINE: _message(r"Initializing an? (?:V[01] )?LLM engine \(v"),
}
_HYBRID_BLOCK = _message(rf"Setting attention block size to {_NUMBER} tokens")
_STATED_BLOCK = _message(rf"(?:Setting kv cache block size|Block size is set) to {_NUMBER} [a-z]")
_PADDING = _message(r"Padding mamba page size by (\d{1,9}\.\d+)%")
_MAMBA = _message(r"mamba page size|Mamba cache (?:mode|')")
_GROUPS = _message(r"kv cache group sizes [(\[]([1-9]\d{0,11}(?:, [1-9]\d{0,11}){0,999}),?[)\]]")
_SCHEDULER_BLOCK = _message(rf"kv lcm block sizes {_NUMBER}$")
_COARSE = _message("Disabling fine-grained prefix-cache hits")
_CAPACITY = _message(r"KV cache size: (\d[\d,]{0,15}) tokens")
_CHUNKS = _message(rf"Chunked prefill is enabled with max_num_batched_tokens={_NUMBER}\.")
_LENGTH = _message(rf"Using max model len {_NUMBER}$")
_BACKEND = _message(r"Using (\w{1,40}) attention backend out of")
_FEWER_GRAPHS = _message(r"setting cudagraph_mode=([A-Z_]{4,40})\b")
_CONNECTOR = _message(r"Creating v1 connector with name(?:: (\w{1,80}) )?")
_CONNECTOR_NAME = re.compile(r"""\bkv_connector(?:['"]: ?|=)['"](\w{1,80})['"]""")
_MOST_CONNECTORS = 16

_SPECULATION = re.compile(r"""speculative_config(?:': |=)(?:None|(\{[^}]*\}?|Spec\w+\([^)]*\)?))""")
_DUMP = _message(r"Dumping input data for V1 LLM engine \(v([\w.+!-]{1,200})\) with config")
_NESTED_DICT = re.compile(r"(?:': |=)\{[^{}]*\}")
_NUMBERED_ENGINE = re.compile(r"\((\w+\d) pid=")


def stage_of(line: Line) -> Stage:
    # The extra API servers of one start may repeat its banner and arguments.
    if line.process.startswith("(ApiServer_"):
        return Stage.NONE
    return next((stage for stage, opening in _OPENINGS.items() if opening.match(line.body)), Stage.NONE)


def _setting(text: str, name: str, value: str) -> str | None:
    """A value in the repr of a dict or of a config object."""
    found = re.search(rf"""\b(?:{name})(?:['"]: ?|=){value}""", text)
    return found[1] if found else None


def _text(text: str, name: str) -> str | None:
    return _setting(text, name, r"""['"]([^'"]{1,4000})['"]""")


def _number(text: str, name: str) -> int | None:
    value = _setting(text, name, rf"{_NUMBER}[,)}}]")
    return int(value) if value else None


def _switch(text: str, name: str) -> bool | None:
    value = _setting(text, name, "(True|False)")
    return value == "True" if value else None


class Startup:
    """What one start has said about itself."""

    def __init__(self) -> None:
        self.facts = LogFacts()
        self.stage = Stage.NONE
        self._hybrid_block = False
        self._engines: set[str] = set()
        self._parallel_engines = 1
        self._lengths: list[int] = []

    def continues_with(self, stage: Stage, line: Line, has_run: bool) -> bool:
        """Whether an opening line belongs to this start, and not to the next."""
        if stage is not Stage.ENGINE or not self._engines:
            return stage > self.stage and not has_run
        if _engine_name(line) in self._engines:
            return False
        # Data-parallel engines start at their own pace: one may have died before another begins.
        if _NUMBERED_ENGINE.match(line.process) and all(name[-1:].isdigit() for name in self._engines):
            return True
        return not has_run and len(self._engines) < self._parallel_engines

    def open(self, stage: Stage, line: Line, whole: bool) -> None:
        self.stage = stage
        body = line.body
        if stage is Stage.BANNER:
            version = re.search(r"version ([\w.+!-]{1,200})(,|$)", body)
            self._note(version=version[1] if version and (whole or version[2]) else None)
            return
        self._read_settings(body)
        if stage is Stage.ARGUMENTS:
            self._read_connector(body, whole)
            # vLLM logs a block size only when it chooses one itself, and that line comes later.
            self._note(attention_block_size=_number(_NESTED_DICT.sub("", body), "block_size"))
            return
        self._engines.add(_engine_name(line))
        self._parallel_engines = _number(body, "data_parallel_size") or 1
        version = re.search(r"engine \(v([\w.+!-]{1,200})\)", body)
        # The first V1 releases kept the old wording, and logged it from core.py.
        v1_engine = "Initializing a V1" in body or line.module == "core.py"
        self._note(version=version[1] if version else None, v0_engine=not v1_engine)
        if v1_engine:
            self._is_at_least((0, 8, 0) if "Initializing a V1" in body else (0, 6, 4))

    def read(self, body: str, whole: bool) -> bool:
        """Take any other line. True when it was a step of the start."""
        before = self.facts
        if found := _HYBRID_BLOCK.match(body):
            self._hybrid_block = True
            self._is_at_least((0, 10, 0))
            self._note(attention_block_size=int(found[1]))
        elif (found := _STATED_BLOCK.match(body)) and not self._hybrid_block:
            self._note(attention_block_size=int(found[1]))
        elif found := _PADDING.match(body):
            self._note(mamba_padding_percent=float(found[1]))
        elif found := _GROUPS.match(body):
            blocks = tuple(map(int, found[1].split(",")))
            # The next line states the LCM, but nothing ends its number, so it counts only when whole.
            self._note(group_block_sizes=blocks, scheduler_block_size=math.lcm(*blocks))
        elif whole and (found := _SCHEDULER_BLOCK.match(body)):
            self._note(scheduler_block_size=int(found[1]))
        elif _COARSE.match(body):
            self._note(fine_grained_disabled=True)
        elif found := _CAPACITY.match(body):
            self._note(kv_cache_tokens=int(found[1].replace(",", "")))
        elif found := _CHUNKS.match(body):
            self._note(chunked_prefill=True, max_batched_tokens=int(found[1]))
        elif whole and (found := _LENGTH.match(body)):
            self._read_length(int(found[1]))
        elif found := _BACKEND.match(body):
            # The target's comes first, and then the drafter's.
            self._note(attention_backend=self.facts.attention_backend or found[1])
        elif whole and (found := _FEWER_GRAPHS.match(body)):
            self._note(graph_mode=found[1])
        elif found := _CONNECTOR.match(body):
            self._note_connectors([found[1]] if found[1] else [])
        if _MAMBA.match(body):
            self._note(has_mamba=True)
        return self.facts != before

    def read_dump(self, body: str) -> None:
        """A dying engine repeats its settings, which is all that a pasted crash may hold of its start."""
        if not self._engines and (found := _DUMP.match(body)):
            self._read_settings(body)
            self._note(version=found[1], v0_engine=False)
            self._is_at_least((0, 8, 0))

    def _read_settings(self, body: str) -> None:
        if speculation := _SPECULATION.search(body):
            drafter = speculation[1] or ""
            method = "ngram" if "'[ngram]'" in drafter else _text(drafter, "method")
            k = _number(drafter, "num_spec_tokens|num_speculative_tokens")
            self._note(speculates=bool(drafter), method=method, k=k)
            self._note(drafter=_text(drafter, "model"), drafter_max_length=_number(drafter, "max_model_len"))
            # The drafter has a `model` of its own.
            body = body.replace(speculation[0], "")
        quantization = _setting(body, "quantization", r"'?([\w-]{1,40})[',]")
        graphs = _setting(body, "cudagraph_mode", r"<CUDAGraphMode\.(\w{1,40}):")
        self._note(
            model=_text(body, "model_tag") or _text(body, "model"),
            prefix_caching=_switch(body, "enable_prefix_caching"),
            chunked_prefill=_switch(body, "enable_chunked_prefill|chunked_prefill_enabled"),
            max_batched_tokens=_number(body, "max_num_batched_tokens"),
            prefix_match_unit=_number(body, "prefix_match_unit"),
            max_length=_number(body, "max_seq_len"),
            quantization=quantization and quantization.lower(),
            kv_cache_dtype=_setting(body, "kv_cache_dtype", r"'?(\w{1,40})[',]"),
            graph_mode="NONE" if _switch(body, "enforce_eager") else graphs,
        )

    def _read_length(self, length: int) -> None:
        """The first such line is the target's, and the second the drafter's, which a setting may lower."""
        if self.stage < Stage.ENGINE and len(self._lengths) < 2:
            self._lengths.append(length)
            if len(self._lengths) == 2:
                self._note(drafter_max_length=self.facts.drafter_max_length or length)

    def _is_at_least(self, release: tuple[int, int, int]) -> None:
        self._note(least_release=max(release, self.facts.least_release or release))

    def _read_connector(self, body: str, whole: bool) -> None:
        if _setting(body, "kv_transfer_config|kv_offloading_size", r"(?!None)([^N])"):
            self._note_connectors(_CONNECTOR_NAME.findall(body))
            self._note(connector_role=_text(body, "kv_role"))
        elif body.endswith(("}", ")")) and (whole or _is_closed(body)):
            self._note(kv_connector=False)

    def _note_connectors(self, names: list[str]) -> None:
        known = tuple(dict.fromkeys((*self.facts.connector_names, *names)))
        self._note(kv_connector=True, connector_names=known[:_MOST_CONNECTORS])

    def _note(self, **stated: Any) -> None:
        self.facts = replace(self.facts, **{name: v for name, v in stated.items() if v is not None})


def _is_closed(body: str) -> bool:
    return body.count("{") == body.count("}") and body.count("(") == body.count(")")


def _engine_name(line: Line) -> str:
    """An engine's rank names it across restarts. Without one, only its process does."""
    numbered = _NUMBERED_ENGINE.match(line.process)
    return numbered[1] if numbered else line.process
