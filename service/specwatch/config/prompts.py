"""Reads users' own fixed prompts: one to a line, as plain text or as a JSON object."""

import json
import logging
import re
from pathlib import Path
from typing import Any

from specwatch.model.report import PREDICTABLE
from specwatch_probes.errors import InputError
from specwatch_probes.files import read_text
from specwatch_probes.prompts.fixed import BUILT_IN_PROMPTS, FixedPrompt

MAX_PROMPTS = 32
_KEYS = {"name", "prompt", "messages", "temperature"}
# A name becomes a label.
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,39}", re.ASCII)

log = logging.getLogger("specwatch")


def load_prompts(path: Path) -> tuple[FixedPrompt, ...]:
    text = read_text(path, "prompts file")
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > MAX_PROMPTS:
        raise InputError(f"the prompts file {path} has more than {MAX_PROMPTS} prompts")
    prompts: list[FixedPrompt] = []
    taken = {PREDICTABLE, *(prompt.name for prompt in BUILT_IN_PROMPTS)}
    for number, line in lines:
        try:
            fields = json.loads(line) if line.startswith("{") else {"prompt": line}
            prompt = _prompt(fields, f"own-{len(prompts) + 1}")
            if prompt.name in taken:
                raise ValueError(f"the name {prompt.name} is taken")
        except (ValueError, RecursionError) as error:
            is_cut = isinstance(error, json.JSONDecodeError) and number > text.count("\n")
            if is_cut and prompts and not line.endswith("}"):
                log.warning("the last line of the prompts file %s is cut short, and is left out", path)
                break
            reason = f"not whole JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else error
            raise InputError(f"line {number} of the prompts file {path}: {reason}") from error
        taken.add(prompt.name)
        prompts.append(prompt)
    if not prompts or lines[0][1] == "[" or lines[0][1].startswith("[{"):
        raise InputError(f"the prompts file {path} must hold one prompt to a line, as text or a JSON object")
    return tuple(prompts)


def _prompt(fields: dict[str, Any], default_name: str) -> FixedPrompt:
    if unknown := fields.keys() - _KEYS:
        raise ValueError(f"unknown key {min(unknown)}")
    name, temperature = fields.get("name", default_name), fields.get("temperature", 0.0)
    text, messages = fields.get("prompt", ""), fields.get("messages", [])
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError("a name is up to 40 letters, digits, dots, dashes and underscores")
    if not (isinstance(temperature, int | float) and 0 <= temperature <= 2):
        raise ValueError("temperature must be from 0 to 2")
    if not (isinstance(text, str) and isinstance(messages, list)) or bool(text) == bool(messages):
        raise ValueError("give either a prompt, as text, or a list of messages")
    for message in messages:
        if not (
            isinstance(message, dict)
            and all(isinstance(message.get(key), str) for key in ("role", "content"))
        ):
            raise ValueError("each message needs a role and a content, both text")
    # Raises for half of a surrogate pair, which JSON can spell and a request cannot carry.
    json.dumps(fields, ensure_ascii=False).encode()
    return FixedPrompt(name, text, tuple(messages), float(temperature))
