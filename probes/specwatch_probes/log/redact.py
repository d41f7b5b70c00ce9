"""Keeps keys and prompts out of the text that is kept from a log."""

import os
import re

from specwatch_probes.text import printable

_MASK = "***"
_MAX_KEYS = 256
# A shorter key is hidden only as a whole word, or a key such as "a" would blot out the text.
_SHORT_KEY = 8

_NAME = r"(?:(?:api|access|secret|private)[_-]?keys?|token|secret|passw(?:or)?d)"
_VALUE = r"""(\[[^\]]*\]?|'[^']*'?|"[^"]*"?|[^\s,;&)}'"]+)"""
# In each, the first group is the secret.
_SECRETS = (
    re.compile(rf"""{_NAME}(?:['"]: ?|=)(?!None\b|True\b|False\b){_VALUE}""", re.IGNORECASE),
    re.compile(rf"(?:api[_-]key|hf[_-]token|password):? +{_VALUE}", re.IGNORECASE),
    re.compile(r"\b(?:Bearer|Authorization\W{1,4}Basic) +([\w.~+/=-]+)", re.IGNORECASE),
    re.compile(r"://[^\s/:@]*:([^\s/]{1,500})@"),
    re.compile(r"\b(hf_[A-Za-z0-9]{20,}|sk-[\w-]{16,})"),
)
_QUOTED = re.compile(r"""'([^']+)'|"([^"]+)\"""")
# pydantic quotes its input cut in the middle, which leaves half a key that no pattern knows.
_QUOTED_INPUT = re.compile(r"""(input_value=|\b(?:prompt|messages|content)['"]?(?:=|: ?)(?=['"\[])).*""")


class Redactor:
    def __init__(self) -> None:
        self._keys: list[str] = []

    def learn(self, arguments: str) -> None:
        """Remember the keys among the server's arguments, which may recur with no name beside them."""
        for pattern in _SECRETS:
            for value in pattern.findall(arguments):
                for key in [single or double for single, double in _QUOTED.findall(value)] or [value]:
                    if key.strip("*[]'\"") and key not in self._keys:
                        self._keys = [*self._keys[-_MAX_KEYS:], key]

    def clean(self, text: str, limit: int = 1000) -> str:
        # vLLM takes its key from the same variable, and then logs no argument to learn it from.
        keys = filter(None, [*self._keys, os.environ.get("VLLM_API_KEY", "").strip()])
        for key in sorted(keys, key=len, reverse=True):
            if len(key) < _SHORT_KEY:
                text = re.sub(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", _MASK, text)
            else:
                text = text.replace(key, _MASK)
        for pattern in _SECRETS:
            text = pattern.sub(_mask, text)
        return printable(_QUOTED_INPUT.sub(rf"\1{_MASK}", text), limit)


def _mask(found: re.Match[str]) -> str:
    return found.string[found.start() : found.start(1)] + _MASK + found.string[found.end(1) : found.end()]
