"""A reversible tokenizer: single bytes, runs of up to three letters, and the words that the model writes."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import product
from string import ascii_lowercase

from specwatch.simulator.words import ALL_WORDS

_SPECIAL = ("<|end|>", "<|turn|>", "<think>", "</think>")
END, TURN, THINK, END_THINK = range(len(_SPECIAL))

_RUNS = ["".join(run) for length in (1, 2, 3) for run in product(ascii_lowercase, repeat=length)]
_WORDS = [*ALL_WORDS, *(word.capitalize() for word in ALL_WORDS), *_RUNS]
PIECES = list(
    dict.fromkeys(
        [
            *(name.encode() for name in _SPECIAL),
            *(bytes([byte]) for byte in range(256)),
            *((space + word).encode() for word in _WORDS for space in (" ", "")),
        ]
    )
)
VOCABULARY_SIZE = len(PIECES)
_IDS = {piece: token for token, piece in enumerate(PIECES)}
_LONGEST_PIECE = max(map(len, PIECES))
_SPANS = re.compile("|".join([*map(re.escape, _SPECIAL), " ?[A-Za-z]{1,32}", "."]).encode(), re.DOTALL)


def encode(text: str) -> list[int]:
    return [token for span in _SPANS.findall(text.encode(errors="replace")) for token in _split(span)]


def decode(tokens: Iterable[int]) -> str:
    return b"".join([PIECES[token] for token in tokens]).decode(errors="replace")


@lru_cache(maxsize=4096)
def _split(span: bytes) -> tuple[int, ...]:
    if not span:
        return ()
    length = next(n for n in range(min(len(span), _LONGEST_PIECE), 0, -1) if span[:n] in _IDS)
    return (_IDS[span[:length]], *_split(span[length:]))
