"""Holds a reply against the known continuation, and never against another: GPUs are not deterministic."""

import re
from collections import Counter
from typing import Literal, NamedTuple

Outcome = Literal["followed", "digressed", "garbage", "loop", "empty", "malformed"]
CORRUPT: frozenset[Outcome] = frozenset({"garbage", "loop", "empty", "malformed"})

# Fewer words than this after the pattern say nothing about their quality.
_ENOUGH_WORDS = 6
_WORD = re.compile(r"[^\W_]+")
_SHORT_LOOP = re.compile(r"(.{1,24}?)\1{7,}", re.DOTALL)
_INDENTED_LINE = re.compile(r"\n(  |\t)")
# Pieces of unrelated words run together, such as "isHopefully" or "7dfunding", and no words at all.
_GLUED = re.compile(
    r"[a-z]{2}[A-Z]|[0-9][A-Za-z]{3}|[A-Za-z]{15}|[bcdfghj-np-tvwxz]{5}|^[bcdfghj-np-tvwxz]{3,}$"
)
_COMMON_WORDS = frozenset(
    "a about after all also an and answer any are as at be because been but by can class const could def "
    "did do each else for from function had has have he her here his how i if import in into is it its "
    "let like list me more my need new next no not now number numbers of ok okay on one or our out print "
    "question return said self sequence she so some than that the their them then there these they think "
    "this to up us user var was we were what when which who will with word words would you your".split()
)


class Reading(NamedTuple):
    outcome: Outcome
    # How many characters of the reply kept to the pattern. None when all of them did.
    followed_chars: int | None


def read_continuation(text: str, expected: str) -> Reading:
    if not text.strip():
        return Reading("empty", 0)
    kept = 0
    for word, right in zip(_WORD.finditer(text), _WORD.findall(expected), strict=False):
        # The length limit can cut the last word.
        if word[0] != right and not (word.end() == len(text) and right.startswith(word[0])):
            break
        kept = word.end()
    rest = text[kept:]
    if kept and len(rest.strip()) <= 2:
        return Reading("followed", None)
    if _is_loop(rest):
        return Reading("loop", kept)
    if _is_garbage(rest, expected):
        return Reading("garbage", kept)
    return Reading("followed" if kept * 2 >= len(text) else "digressed", kept)


def _is_loop(text: str) -> bool:
    text = text[-400:].strip()
    found = _SHORT_LOOP.search(text)
    if found and found[1].strip() and len(found[0]) >= max(0.7 * len(text), 16):
        return True
    # A loop need not be exact: two words that make up half of a text are one too.
    words = _WORD.findall(text)
    return len(words) >= 12 and sum(count for _, count in Counter(words).most_common(2)) * 2 >= len(words)


def _is_garbage(text: str, expected: str) -> bool:
    """Tokens drawn at random, as opposed to prose, code, another list or another language."""
    if text.count("\ufffd") > 3:
        return True
    words = _WORD.findall(text)
    foreign = sum(not any(char.isascii() for char in word) for word in words)
    if len(words) < _ENOUGH_WORDS or foreign >= 0.9 * len(words) or _INDENTED_LINE.search(text):
        return False
    if sum(bool(_GLUED.search(word)) for word in words) >= max(2, 0.08 * len(words)):
        return True
    own = set(_WORD.findall(expected))
    familiar = sum(word.isdigit() or word in own or word.lower() in _COMMON_WORDS for word in words)
    listed = sum(word.isascii() and word.islower() and len(word) < 10 for word in words)
    return familiar < 0.15 * len(words) and listed < 0.9 * len(words)
