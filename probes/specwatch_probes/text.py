"""Keeps other people's text harmless."""

import re

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def printable(text: str, limit: int = 2000) -> str:
    """One line of at most `limit` characters, with nothing in it that a terminal would obey."""
    line = "".join(char if char.isprintable() else " " for char in text[:limit])
    return line if len(text) <= limit else line[:-1] + "…"
