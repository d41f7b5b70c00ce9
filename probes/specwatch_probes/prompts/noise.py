"""Prompts of random token ids for the cache probes: their length is exact, and nothing has cached them."""

from dataclasses import dataclass, field
from math import gcd

from specwatch_probes.attribution import Sent
from specwatch_probes.client.protocol import Request
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.patterns import filler

# A hybrid may find no state on the second send, and hit only on the third.
SENDS_TO_HIT = 3
MOST_RESENDS = 8
# Up to this, a cached prompt's first token comes no sooner that one could tell.
LONGEST_UNTIMED_PROMPT = 2048


async def ordinary_tokens(prober: Prober) -> list[int]:
    """Ids that the server itself gave, since one outside the vocabulary can crash it."""
    tokens = await prober.tokenize(filler(prober.random, 240))
    return sorted(set(tokens[1:-1] or tokens))


def came_sooner(sent: Sent, earlier: Sent) -> bool:
    """Under heavy load the counters cannot prove a hit, but they can allow one that the clock then shows."""
    allowed_yet_unproven = sent.hit.most > sent.hit.least
    return allowed_yet_unproven and sent.reply.seconds < min(
        0.7 * earlier.reply.seconds, earlier.reply.seconds - 0.02
    )


@dataclass(slots=True)
class NoisePrompt:
    """One random sequence, of which any prefix can be sent."""

    vocabulary: list[int]
    salt: str | None
    tokens: list[int] = field(default_factory=list)
    # The gcd of the hits that are known exactly.
    exact_hits: int = 0
    had_inexact_hit: bool = False

    async def send(self, prober: Prober, length: int, *, max_tokens: int = 1) -> Sent:
        self.tokens += prober.random.choices(self.vocabulary, k=max(length - len(self.tokens), 0))
        sent = await prober.send(Request(self.tokens[:length], max_tokens=max_tokens, salt=self.salt))
        if sent.hit.least == sent.hit.most:
            self.exact_hits = gcd(self.exact_hits, sent.hit.least)
        else:
            self.had_inexact_hit = True
        return sent

    async def resend_until_hit(self, prober: Prober, first: Sent) -> bool:
        """Whether a repeat of the whole prompt, whose first send gave `first`, was seen to hit."""
        # A short prompt's time is mostly noise, but it is cheap to send until the counters prove something.
        tries = SENDS_TO_HIT - 1 if len(self.tokens) > LONGEST_UNTIMED_PROMPT else MOST_RESENDS
        for resends in range(1, tries + 1):
            sent = await self.send(prober, len(self.tokens))
            if sent.hit.least or (resends >= SENDS_TO_HIT - 1 and not sent.hit.most):
                return sent.hit.least > 0
        return came_sooner(sent, first)
