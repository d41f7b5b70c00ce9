"""Reads users' own fixed prompts: lines of text, request bodies, or the lines of an OpenAI batch file."""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from specwatch.model.report import PREDICTABLE
from specwatch_probes.errors import InputError
from specwatch_probes.files import read_text
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS, FixedPrompt
from specwatch_probes.prompts.well_formed import wants_json
from specwatch_probes.text import printable

MAX_PROMPTS = 32
# A tool call or a JSON reply can be judged only once it has ended.
MOST_REPLY_TOKENS = 512

# These shape the reply, so they are sent as they are.
_SENT = {
    *("tools", "tool_choice", "parallel_tool_calls", "response_format", "structured_outputs", "guided_json"),
    *("guided_regex", "guided_choice", "guided_grammar", "chat_template_kwargs", "reasoning_effort", "stop"),
    *("top_p", "top_k", "frequency_penalty", "presence_penalty", "repetition_penalty"),
}
_READ = {"name", "prompt", "messages", "temperature", "max_tokens", "max_completion_tokens"}
# A probe sets these itself, or has no use for them.
_DROPPED = {"model", "stream", "stream_options", "seed", "n", "user", "metadata", "store", "cache_salt"}
# A name becomes a label.
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,39}", re.ASCII)
_LINE = re.compile(r"\S.*")
_JSON = re.compile(r"\{|\[\s*\{")
_NOT_A_PROMPT = ("#", "//", "```", "~~~", "<!--")

log = logging.getLogger("specwatch")


def load_prompts(path: Path) -> tuple[FixedPrompt, ...]:
    prompts: list[FixedPrompt] = []
    taken = {PREDICTABLE, *(prompt.name for prompt in BUILT_IN_PROMPTS)}
    unused: set[str] = set()
    for number, entry in _entries(path):
        if len(prompts) == MAX_PROMPTS:
            raise InputError(f"the prompts file {path} has more than {MAX_PROMPTS} prompts: keep a sample")
        try:
            body = _body(entry)
            prompt = _prompt(body, f"own-{len(prompts) + 1}")
            if prompt.name in taken:
                raise ValueError(f"the name {prompt.name} is taken")
        except (ValueError, RecursionError) as error:
            raise InputError(f"line {number} of the prompts file {path}: {error}") from error
        unused |= body.keys() - _SENT - _READ - _DROPPED
        taken.add(prompt.name)
        prompts.append(prompt)
    if not prompts:
        raise InputError(f"the prompts file {path} holds no prompt")
    if unused:
        log.warning(
            "the prompts file %s has keys that are not sent: %s",
            path,
            printable(", ".join(sorted(unused)), 200),
        )
    return tuple(prompts)


def _entries(path: Path) -> Iterator[tuple[int, object]]:
    """Each with the number of its first line. JSON may span lines, and a list gives its items."""
    text = read_text(path, "prompts file")
    at, number, yielded, comments = 0, 1, False, []
    while line := _LINE.search(text, at):
        number += text.count("\n", at, line.start())
        at = line.end()
        entries: Any = [{"prompt": line[0].strip()}]
        if line[0].startswith(_NOT_A_PROMPT):
            comments.append(number)
            continue
        if _JSON.match(text, line.start()):
            try:
                entries, at = json.JSONDecoder().raw_decode(text, line.start())
            except (ValueError, RecursionError) as error:
                if yielded and line.end() == len(text) and not line[0].endswith("}"):
                    log.warning("the last line of the prompts file %s is cut short, and is left out", path)
                    break
                reason = getattr(error, "msg", "nested too deeply")
                raise InputError(
                    f"line {number} of the prompts file {path}: not whole JSON ({reason})"
                ) from error
            if (rest := _LINE.search(text, at)) and "\n" not in text[at : rest.start()] and rest[0][0] != "{":
                raise InputError(f"line {number} of the prompts file {path}: text follows the JSON")
        yield from ((number, entry) for entry in (entries if isinstance(entries, list) else [entries]))
        number, yielded = number + text.count("\n", line.start(), at), True
    if comments:
        log.warning(
            "the prompts file %s: left out %d lines of comments or code fences, from line %d; "
            'to send one, write {"prompt": ...}',
            *(path, len(comments), comments[0]),
        )


def _body(entry: object) -> dict[str, Any]:
    if isinstance(entry, dict) and "body" in entry:
        if not str(entry.get("url", "/completions")).endswith("/completions"):
            raise ValueError("only requests to /v1/completions and /v1/chat/completions can be sent")
        entry = entry["body"]
    if not isinstance(entry, dict):
        raise ValueError("a request is a JSON object")
    # Raises for half of a surrogate pair and for NaN, which Python can read and a request cannot carry.
    json.dumps(entry, ensure_ascii=False, allow_nan=False).encode()
    # OpenAI's client takes vLLM's own fields under this key.
    extra = entry.pop("extra_body", None)
    return {
        key: value
        for key, value in (entry | (extra if isinstance(extra, dict) else {})).items()
        if value is not None
    }


def _prompt(body: dict[str, Any], default_name: str) -> FixedPrompt:
    name, temperature = body.get("name", default_name), body.get("temperature", 0.0)
    text, messages = body.get("prompt", ""), body.get("messages", [])
    limit = body.get("max_completion_tokens", body.get("max_tokens", MOST_REPLY_TOKENS))
    fields = {key: value for key, value in body.items() if key in _SENT}
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError("a name is up to 40 letters, digits, dots, dashes and underscores")
    if not (isinstance(temperature, int | float) and 0 <= temperature <= 2):
        raise ValueError("temperature must be from 0 to 2")
    if not (isinstance(limit, int) and limit > 0):
        raise ValueError("max_tokens must be a whole number above 0")
    if not (isinstance(text, str) and isinstance(messages, list)) or bool(text) == bool(messages):
        raise ValueError("give either a prompt, as text, or a list of messages")
    if not all(map(_is_message, messages)):
        raise ValueError("each message needs a role, and text or tool calls; images and audio are not sent")
    if not (isinstance(tools := fields.get("tools", []), list) and all(map(_is_tool, tools))):
        raise ValueError("each tool needs a function, with a name and a schema for its parameters")
    if not all(isinstance(fields.get(key, {}), dict) for key in ("response_format", "structured_outputs")):
        raise ValueError("response_format and structured_outputs are JSON objects")
    max_tokens = min(limit, MOST_REPLY_TOKENS) if tools or wants_json(fields) else None
    return FixedPrompt(name, text, tuple(messages), float(temperature), fields, max_tokens)


def _is_message(message: object) -> bool:
    match message:
        case {"role": str(), "content": list(parts)}:
            return all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in parts)
        case {"role": str(), "content": str()} | {"role": "assistant", "tool_calls": list()}:
            return True
    return False


def _is_tool(tool: object) -> bool:
    match tool:
        case {"function": {"name": str(), **rest}}:
            schema = rest.get("parameters") or {}
            return isinstance(schema, dict) and isinstance(schema.get("required") or [], list)
    return False
