"""Prompts of random token ids for the cache probes: their length is exact, and nothing has cached them."""

from dataclasses import dataclass, field

from specwatch_probes.attribution import Sent
from specwatch_probes.client.protocol import Request
from specwatch_probes.prober import Prober
from specwatch_probes.prompts.patterns import filler

# A hybrid may find no state on the second send, and hit only on the third.
SENDS_TO_HIT = 3


async def ordinary_tokens(prober: Prober) -> list[int]:
    """Ids that the server itself gave, since one outside the vocabulary can crash it."""
    tokens = await prober.tokenize(filler(prober.random, 240))
    return sorted(set(tokens[1:-1] or tokens))


@dataclass(slots=True)
class NoisePrompt:
    """One random sequence, of which any prefix can be sent."""

    vocabulary: list[int]
    salt: str | None
    tokens: list[int] = field(default_factory=list)

    async def send(self, prober: Prober, length: int, *, max_tokens: int = 1) -> Sent:
        self.tokens += prober.random.choices(self.vocabulary, k=max(length - len(self.tokens), 0))
        return await prober.send(Request(self.tokens[:length], max_tokens=max_tokens, salt=self.salt))
