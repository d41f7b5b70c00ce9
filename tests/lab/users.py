"""Other people's traffic: clients that share one prefix and count what they were served."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import uuid4

import httpx

HYBRID_PREFIX_TOKENS = 2400
TEXT_PREFIX_TOKENS = 300
# Free association is nearly unpredictable when sampled: a healthy drafter looks poor on it.
INSTRUCTION = "Write down unrelated words as they come to mind, and never use the same one twice. "
WORDS = ("walrus", "copper", "hymn", "ladder", "fog", "quince", "orbit", "velvet", "ditch", "saffron")


@dataclass
class Totals:
    """`steps` and `accepted_tokens` come from stream chunks, less each request's first, the prefill.

    `max_tokens` cuts a request's last chunk, so vLLM's counter can be up to k higher for each request.
    """

    requests: int = 0
    prompt_tokens: int = 0
    steps: int = 0
    accepted_tokens: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False)

    @property
    def accept_length(self):
        return 1 + self.accepted_tokens / self.steps

    def add(self, prompt, chunk_sizes):
        with self._lock:
            self.requests += 1
            self.prompt_tokens += len(prompt)
            self.steps += len(chunk_sizes[1:])
            self.accepted_tokens += sum(size - 1 for size in chunk_sizes[1:])


def tokenize(client, text):
    return client.post("/tokenize", json={"prompt": text}).raise_for_status().json()["tokens"]


def shared_prefix(client):
    model = client.get("/v1/models").raise_for_status().json()["data"][0]["id"]
    length = HYBRID_PREFIX_TOKENS if "hybrid" in model else TEXT_PREFIX_TOKENS
    return tokenize(client, INSTRUCTION * length)[-length:]


def stream_chunk_sizes(client, prompt, max_tokens, temperature, salt):
    request = {
        "prompt": prompt,
        "max_tokens": max_tokens,
        "temperature": temperature,
        "ignore_eos": True,
        "stream": True,
        "return_token_ids": True,
        "cache_salt": salt,
    }
    with client.stream("POST", "/v1/completions", json=request) as response:
        lines = response.raise_for_status().iter_lines()
        chunks = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: {")]
    return [size for chunk in chunks if (size := len(chunk["choices"][0]["token_ids"]))]


@contextmanager
def busy(url, *, clients=2, max_tokens=8, temperature=1.0, seconds=600, share_prefix=True, text=None):
    """Keeps the server busy for the block, or for `seconds` if that is less, and yields live Totals.

    The block starts once the prefix is cached. Requests are short and always finish, so that stopping
    is prompt and the totals are whole. A client's failure is raised when the block ends.
    """
    totals, stopping = Totals(), threading.Event()
    deadline = time.monotonic() + seconds

    def send(chance, max_tokens):
        ending = " ".join(chance.sample(WORDS, chance.randint(3, 8)))
        prompt = prefix + tokenize(client, f"\n{text}" if text else f"\nWords: {ending}")
        salt = None if share_prefix else uuid4().hex
        totals.add(prompt, stream_chunk_sizes(client, prompt, max_tokens, temperature, salt))

    def keep_sending(seed):
        chance = random.Random(seed)
        while not stopping.is_set() and time.monotonic() < deadline:
            # Unequal lengths keep the clients out of step, so that they are seldom all between requests.
            send(chance, chance.randint(max_tokens // 2 + 1, max_tokens))

    with httpx.Client(base_url=url, timeout=180, trust_env=False) as client:
        prefix = shared_prefix(client)
        # A hybrid hits a shared prefix only from the third request on.
        for seed in ("first", "second"):
            send(random.Random(seed), 1)
        with ThreadPoolExecutor(clients) as pool:
            running = [pool.submit(keep_sending, seed) for seed in range(clients)]
            try:
                yield totals
            finally:
                stopping.set()
        for future in running:
            future.result()
