"""A predicted layout with its verdict and its price."""

from dataclasses import dataclass

from specwatch.layout import prices
from specwatch.layout.grid import is_blowup
from specwatch.layout.launch import Launch
from specwatch.layout.predict import predict
from specwatch.layout.result import Layout, Patch

# A sound layout that loses this share of a prompt is still worth a search for better settings.
COSTLY = 0.25


@dataclass(frozen=True)
class Outcome:
    launch: Launch
    layout: Layout
    # Of users' prompts, if they gave it.
    length: int | None

    @property
    def verdict(self) -> str:
        alignment, block = self.layout.hit_alignment, self.layout.attention_block
        if self.layout.crash:
            return "crash"
        if alignment and block and is_blowup(alignment, block):
            return "blow-up"
        return "no-hits" if any(map(self.is_too_short, (self.launch.max_length, self.length))) else "sound"

    def is_too_short(self, length: int | None) -> bool:
        rules = self.layout.rules
        return bool(rules and length and length <= (prices.shortest_prefix(rules) or length))

    @property
    def price(self) -> prices.Price | None:
        rules = self.layout.rules
        return prices.price(rules, self.length or prices.usual_length(rules)) if rules else None

    @property
    def tokens_lost(self) -> int | None:
        return prices.tokens_lost(self.layout.rules, self.length) if self.layout.rules else None

    @property
    def needs_cure(self) -> bool:
        rules, price = self.layout.rules, self.price
        if self.verdict != "sound" or not (rules and price):
            return self.verdict != "sound"
        return max(price.lost) >= COSTLY * price.length if self.length else any(prices.gaps(rules))


def assess(launch: Launch, length: int | None, patch: Patch | None = None) -> Outcome:
    return Outcome(launch, predict(launch, patch), length)
