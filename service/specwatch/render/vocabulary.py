"""Tells specwatch's own sentences from what they quote.

A result is stored as finished text, into which an error, a log line or a name may have been written. No
pattern can recognise everything that is private. So text passes only as far as it consists of plain numbers
and of words from the sentences in specwatch's source, which are public already.
"""

import ast
import re
from functools import cache
from pathlib import Path

import specwatch
import specwatch_probes

LEFT_OUT = "…"

_WORD = re.compile(r"""[^\s"'`(){}\[\],;]+""")
# A count, a measurement or a version. An address has more parts.
_NUMBER = re.compile(r"[-+]?[0-9]{1,7}(?:\.[0-9]{1,4})?(?:\.[0-9]{1,2})?[%x]?")


def public_text(text: str) -> str:
    """The text up to its first word that is not known to be public."""
    for found in _WORD.finditer(text):
        word = _bare(found[0])
        number = _NUMBER.match(word)
        rest = word[number.end() :] if number else word
        # A number may begin a compound, as in "1536-token".
        if rest and (rest not in _own_words() or (number and not rest.startswith("-"))):
            return text[: found.start()] + LEFT_OUT
    return text


def _bare(word: str) -> str:
    return word.rstrip(".:").lower()


@cache
def _own_words() -> frozenset[str]:
    """From the strings of the packages that write results and transcripts."""
    service, probes = (Path(package.__path__[0]) for package in (specwatch, specwatch_probes))
    folders = [probes, *(service / name for name in ("checks", "engine", "layout", "model"))]
    files = (path for folder in folders for path in folder.rglob("*.py"))
    nodes = [node for path in files for node in ast.walk(ast.parse(path.read_bytes()))]
    strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    # The names of fields become keys of the evidence.
    strings += [ast.unparse(node.target) for node in nodes if isinstance(node, ast.AnnAssign)]
    return frozenset(_bare(word) for text in strings for word in _WORD.findall(text))
