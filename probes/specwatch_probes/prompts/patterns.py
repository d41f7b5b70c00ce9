"""Texts whose continuation is known, and plain prose to put before them."""

from dataclasses import dataclass
from random import Random
from typing import Literal

# The word list comes first: it is the only one that n-gram can draft.
PatternName = Literal["words", "counting"]
PATTERNS: tuple[PatternName, ...] = ("words", "counting")

NOUNS = (
    "apple river stone cloud table horse garden window bread candle forest bridge "
    "paper tiger music chair ocean lemon mountain pencil silver rabbit island clock"
).split()
_PEOPLE = "farmer teacher sailor painter doctor driver baker student neighbour traveller".split()
_DEEDS = "repaired measured described cleaned bought carried counted inspected moved found".split()
_THINGS = "fence engine ladder basket letter wagon roof barrel map blanket lantern boat".split()
_PLACES = "market harbour station school mill library orchard village square workshop".split()
_TIMES = "morning evening spring summer autumn winter afternoon".split()


@dataclass(frozen=True, slots=True)
class Pattern:
    prompt: str
    continuation: str


def make_pattern(name: PatternName, random: Random, tokens: int) -> Pattern:
    if name == "counting":
        start = random.randint(1, 40)
        shown = range(start, start + 16)
        rest = range(shown.stop, shown.stop + tokens)
        return Pattern(", ".join(map(str, shown)) + ",", "".join(f" {number}," for number in rest))
    # No commas: a drafter that sees nothing would still guess those.
    cycle = random.sample(NOUNS, 10)
    words = cycle * (tokens // len(cycle) + 6)
    shown_words = 4 * len(cycle) + 3
    # Without a lead-in, small models often fail to copy a list that begins at their very first token.
    prompt = "The same words, over and over: " + " ".join(words[:shown_words])
    return Pattern(prompt, " " + " ".join(words[shown_words:]))


def filler(random: Random, tokens: int) -> str:
    """At least that many tokens, since a word is never less than one."""
    count = tokens // 12 + 1
    parts = (random.choices(words, k=count) for words in (_TIMES, _PEOPLE, _DEEDS, _THINGS, _PLACES))
    return " ".join(
        "In the {} the {} {} an old {} near the {}.".format(*each) for each in zip(*parts, strict=True)
    )
