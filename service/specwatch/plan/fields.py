"""Reads a JSON object field by field, so that every error names its field."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from specwatch_probes.errors import InputError

# Far above any real size or count, and low enough to keep the arithmetic quick.
LARGEST = 1 << 20


@dataclass(frozen=True)
class Fields:
    values: dict[str, Any]
    source: str
    path: str = ""

    @classmethod
    def parse(cls, document: str | bytes, source: str) -> "Fields":
        try:
            values = json.loads(document)
        except (ValueError, RecursionError) as error:
            raise InputError(f"{source} is not JSON: {error}") from None
        if not isinstance(values, dict):
            raise InputError(f"{source} must be a JSON object")
        return cls(values, source)

    def has(self, name: str) -> bool:
        return self.values.get(name) is not None

    def error(self, name: str, expected: str) -> InputError:
        """It never quotes the value, which may be a secret."""
        problem = "must be" if self.has(name) else "is missing; it must be"
        return InputError(f"{self.source}: {self.path}{name} {problem} {expected}")

    def number(self, name: str, least: int = 1, most: int = LARGEST) -> int:
        value = self.values.get(name)
        if type(value) is not int or not least <= value <= most:
            raise self.error(name, f"a whole number from {least} to {most}")
        return value

    def optional_number(self, name: str, least: int = 1, most: int = LARGEST) -> int | None:
        return self.number(name, least, most) if self.has(name) else None

    def text(self, name: str, choices: Collection[str] = ()) -> str | None:
        value = self.values.get(name)
        if value is not None and (not isinstance(value, str) or (choices and value not in choices)):
            raise self.error(name, f"one of {', '.join(choices)}" if choices else "a string")
        return value

    def switch(self, name: str, default: bool = False) -> bool:
        value = self.values[name] if self.has(name) else default
        if not isinstance(value, bool):
            raise self.error(name, "true or false")
        return value

    def items(self, name: str, kind: type) -> list[Any]:
        value = self.values.get(name)
        if not isinstance(value, list) or any(type(item) is not kind for item in value):
            nouns = {int: "whole numbers", str: "strings", dict: "objects"}
            raise self.error(name, f"a list of {nouns[kind]}")
        return value

    def section(self, name: str) -> "Fields":
        """A nested object. An absent one is empty, so that an error names the field wanted from it."""
        value = self.values[name] if self.has(name) else {}
        if not isinstance(value, dict):
            raise self.error(name, "an object")
        return Fields(value, self.source, f"{self.path}{name}.")
