"""Keeps other people's text harmless."""


def printable(text: str, limit: int = 2000) -> str:
    """One line of at most `limit` characters, with nothing in it that a terminal would obey."""
    line = "".join(char if char.isprintable() else " " for char in text[:limit])
    return line if len(text) <= limit else line[:-1] + "…"
