"""Splits pasted shell text into commands and words. Nothing is run, and the environment is not read."""

import re
from collections.abc import Mapping

from specwatch_probes.errors import InputError

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)

_PIECE = re.compile(
    r"""(?P<join>\\\n)
    |(?P<space>[^\S\n]+|\\[^\S\n]++(?:\#[^\n]*)?\n|`\#[^`\n]*`|^[^\S\n]*```\w*)
    |(?P<redirection>(?:(?<!\S)\d|&)?>>?(?:&\d|[^\S\n]*[^\s;&|]+))
    |(?P<newline>\n)
    |(?P<end>[;&|]+)
    |(?P<comment>(?<!\S)\#[^\n]*)
    |'(?P<single>[^']*)'
    |"(?P<double>(?:[^"\\]|\\.)*+)"
    |\\(?P<escaped>.?)
    |(?P<bare>(?:\$\([^()\n]*\)|[^\s'"\\;&|>])++|>)
    |(?P<unclosed>.)""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
_VARIABLE = re.compile(r"\$(?:(\w+)|\((\w+)\)|\{(\w+)(?::?[-=]([^{}]*))?\})", re.ASCII)
LONGEST_WORD = 1 << 16


def split_script(text: str, variables: Mapping[str, str]) -> list[list[str]]:
    """The commands, with the variables that the text itself sets filled in."""
    commands: list[list[str]] = [[]]
    known = dict(variables)
    word: str | None = None
    at_line_start = False
    for piece in _PIECE.finditer(text.replace("\r\n", "\n") + "\n;"):
        kind = piece.lastgroup or ""
        if kind == "unclosed":
            raise InputError("cannot split the launch line: a quotation is not closed")
        if kind in ("single", "double", "escaped", "bare"):
            # A line that begins with a flag has lost the backslash before it.
            if at_line_start and not piece[kind].startswith("-"):
                _end_command(commands, known)
            at_line_start = False
            if kind == "bare" and word is None and not ASSIGNMENT.match(piece[kind]):
                # As in a shell, a variable without quotes may hold several words.
                words = expand(piece[kind], known).split()
                word = words.pop() if words else None
                commands[-1] += words
            else:
                word = _short((word or "") + _unquoted(kind, piece[kind], known))
        elif kind != "join":
            commands[-1] += [] if word is None else [word]
            word = None
            at_line_start = at_line_start or kind == "newline"
            if kind == "end":
                _end_command(commands, known)
    return [command for command in commands if command]


def expand(text: str, variables: Mapping[str, str]) -> str:
    """Takes a shell's forms and Kubernetes' `$(NAME)`. An unknown variable stays as it was written."""
    length = 0

    def value(found: re.Match[str]) -> str:
        nonlocal length
        result = variables.get(found[1] or found[2] or found[3], found[0] if found[4] is None else found[4])
        length += len(result)
        return result if length <= LONGEST_WORD else _short(" " * length)

    return _VARIABLE.sub(value, text)


def assignments(words: list[str]) -> dict[str, str]:
    return {found[1]: found[2] for found in map(ASSIGNMENT.fullmatch, words) if found}


def _short(word: str) -> str:
    if len(word) > LONGEST_WORD:
        raise InputError(f"a word of the launch line has over {LONGEST_WORD:,} characters")
    return word


def _unquoted(kind: str, text: str, variables: Mapping[str, str]) -> str:
    if kind == "double":
        return expand(re.sub(r'\\\n|\\(["\\$`])', lambda found: found[1] or "", text), variables)
    return expand(text, variables) if kind == "bare" else text


def _end_command(commands: list[list[str]], known: dict[str, str]) -> None:
    words = commands[-1]
    if words and (words[0] == "export" or all(map(ASSIGNMENT.fullmatch, words))):
        known |= assignments(words)
    commands.append([])
