"""A toy language model: it continues counting and repetition, and otherwise writes prose."""

import re
import zlib
from array import array
from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from typing import Literal, NamedTuple

from specwatch.simulator import words
from specwatch.simulator.profile import Profile
from specwatch.simulator.request import Request
from specwatch.simulator.tokenizer import END, END_THINK, THINK, TURN, VOCABULARY_SIZE, decode, encode

Style = Literal["counting", "repeating", "prose", "noise"]

_PHRASE = (words.DETERMINERS, words.ADJECTIVES, words.NOUNS)
_OPENING = (tuple(word.capitalize() for word in words.DETERMINERS), *_PHRASE[1:])
_SENTENCE = [
    *(
        encode(" " + " ".join(slot))
        for slot in (*_OPENING, words.VERBS, *_PHRASE, words.PREPOSITIONS, *_PHRASE)
    ),
    encode("."),
]
_ORDINARY_TOKENS = range(END_THINK + 1, VOCABULARY_SIZE)
[_SPACE] = encode(" ")
_LONG_CONTEXT = 2048
_SURE_MATCH = 16  # So many tokens that stood earlier in the prompt are a repeat, however long its period.


class Reply(NamedTuple):
    tokens: list[int]
    style: Style
    prose_from: int | None = None  # Where it digresses.

    def style_at(self, position: int) -> Style:
        return self.style if self.prose_from is None or position < self.prose_from else "prose"


def fingerprint(prompt: Sequence[int]) -> int:
    """The same number for the same prompt, in every run."""
    return zlib.crc32(array("I", prompt))


def write(request: Request, profile: Profile, chance: Random, *, batched: bool = False) -> Reply:
    """The reply of a sound model. `chance` decides only what a real server would not repeat."""
    prompt, length = request.prompt, request.max_tokens
    sampled = request.temperature > 0
    draw = (chance.getrandbits(32) if request.seed is None else request.seed) if sampled else None
    rng = Random(f"{fingerprint(prompt)} {draw}")
    if request.only_reply:
        style: Style = "counting" if re.search("[0-9]", request.only_reply) else "repeating"
        return Reply([*encode(request.only_reply), END][:length], style)
    if profile.dummy_weights:
        return Reply(rng.choices(_ORDINARY_TOKENS, k=length), "noise")
    if profile.ends_raw_prompts and TURN not in prompt and not request.min_tokens:
        return Reply([END, *(_prose(length - 1, rng) if request.ignore_eos else ())], "prose")
    if pattern := _count_on(prompt, length) or _repeat(prompt, length):
        disturbed = request.temperature > 0.1 or batched or len(prompt) > _LONG_CONTEXT
        if disturbed and fingerprint(pattern.tokens[:10]) < profile.unsure_share * 2**32:
            return corrupt("loop", request, rng)
        if sampled and rng.random() < profile.digression_chance:
            turn = rng.randrange(length)
            return Reply(pattern.tokens[:turn] + _prose(length - turn, rng), pattern.style, turn)
        return pattern

    natural_end = max(rng.randint(300, 700), request.min_tokens)
    reasoning_end = rng.randint(80, 250)
    ends = natural_end < length and not request.ignore_eos
    tokens = _prose(natural_end if ends else length, rng)
    if profile.greedy_varies and not sampled:
        fork = chance.randrange(2 * len(tokens))
        tokens[fork:] = _prose(max(0, len(tokens) - fork), chance)
    if prompt[-1] == THINK and reasoning_end < len(tokens):
        tokens[reasoning_end] = END_THINK
    return Reply([*tokens, END] if ends else tokens, "prose")


def corrupt(kind: Literal["garbage", "loop", "empty"], request: Request, chance: Random) -> Reply:
    length = request.max_tokens
    if request.only_reply:
        # The grammar holds for a while, and then loses step.
        begun = encode(request.only_reply[: len(request.only_reply) // 2])
        return Reply([*begun, *chance.choices(_ORDINARY_TOKENS, k=3), END][:length], "noise")
    if kind == "garbage":
        return Reply(chance.choices(_ORDINARY_TOKENS, k=length), "noise")
    if kind == "loop":
        return Reply(list(islice(cycle(_prose(chance.randint(1, 4), chance)), length)), "repeating")
    return Reply([END] * (length if request.ignore_eos else min(length, request.min_tokens + 1)), "noise")


def _prose(length: int, rng: Random) -> list[int]:
    draw = rng.random
    return [slot[int(draw() * len(slot))] for slot in islice(cycle(_SENTENCE), length)]


def _count_on(prompt: Sequence[int], length: int) -> Reply | None:
    """Continues three numbers that rise evenly with one separator, wherever the prompt breaks off."""
    tail = decode(prompt[-128:])
    numbers = list(re.finditer(r"[0-9]+", tail))
    # The last number may be only the first digits of the next one.
    for run in (numbers[-3:], numbers[-4:-1]):
        if len(run) < 3:
            continue
        first, second, third = run
        separator = tail[first.end() : second.start()]
        last, stride = int(third[0]), int(third[0]) - int(second[0])
        if stride <= 0 or stride != int(second[0]) - int(first[0]):
            continue
        if separator != tail[second.end() : third.start()]:
            continue
        begun = tail[third.end() :]
        # Every item takes two tokens or more.
        text = "".join(f"{separator}{last + stride * n}" for n in range(1, length // 2 + 3))
        if text.startswith(begun) and len(begun) <= len(f"{separator}{last + stride}"):
            return Reply(encode(text[len(begun) :])[:length], "counting")
    return None


def _repeat(prompt: Sequence[int], length: int) -> Reply | None:
    """Finds where the prompt's ending stood before, and copies on from there."""
    text = "".join(map(chr, prompt[-4096:]))  # One character a token, for the speed of `rfind`.
    for matched in (256, 64, *range(_SURE_MATCH, 2, -1)):
        earlier = text.rfind(text[-matched:], 0, -1)
        period = len(text) - matched - earlier
        if earlier >= 0 and matched >= min(period, _SURE_MATCH):
            return Reply(list(islice(cycle(prompt[-period:]), length)), "repeating")
    # A closing space is a token of its own, where earlier it was the start of a word.
    if prompt[-1] == _SPACE and len(prompt) > 1 and prompt[-2] != _SPACE:
        reply = _repeat(prompt[:-1], length)
        if reply and re.fullmatch(" .+", word := decode(reply.tokens[:1])):
            return Reply([*encode(word[1:]), *reply.tokens[1:]][:length], "repeating")
    return None
