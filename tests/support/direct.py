"""The probes' client, straight on a simulator. It shows what HTTP would, in a fraction of the time."""

import asyncio
import codecs
from contextlib import contextmanager
from dataclasses import replace

from specwatch import simulator as simulated
from specwatch.simulator.bodies import ChatBody, CompletionBody, only_reply
from specwatch.simulator.metrics_page import MetricsPage
from specwatch.simulator.tokenizer import END, END_THINK, PIECES, THINK, encode
from specwatch_probes.client.protocol import Chunk, DraftStats, Model, Reply
from specwatch_probes.errors import HungError, RejectedError, ServerError, ServerGoneError
from specwatch_probes.metrics.counters import Counters
from specwatch_probes.metrics.page import parse_page
from specwatch_probes.metrics.scrape import Engine
from specwatch_probes.text import printable

GONE = "cannot connect to the simulator: it is not running"
# Earlier pages have gaps and units of their own, so they are rendered and parsed at every scrape.
FIRST_REGULAR_PAGE = (0, 9)


class DirectClient:
    def __init__(self, simulator, api_key=None):
        self._simulator, self._api_key = simulator, api_key
        self._page = self._first_scrape = None

    async def scrape(self):
        simulator, profile = self._simulator, self._simulator.profile
        if not simulator.running:
            raise ServerGoneError(GONE)
        if self._page is None or self._page.start != simulator.starts:
            self._page, self._first_scrape = MetricsPage(simulator), None
        first = self._first_scrape
        odd = profile.v0 or profile.rust_frontend or profile.first_rank
        if first is None or odd or profile.release < FIRST_REGULAR_PAGE:
            self._first_scrape = parse_page(self._page.render().decode())
            if self._first_scrape is None:
                raise ServerError("it exports no vLLM engine metrics: start vLLM without --disable-log-stats")
            return self._first_scrape
        readings, recent = simulator.read(), profile.release >= (0, 11, 1)
        awake = not (recent and simulator.asleep)
        engines = {
            str(rank): Engine(_counters(counters, profile), running, waiting, kv_usage, awake)
            for rank, (counters, running, waiting, kv_usage) in enumerate(readings)
        }
        has_connector = bool(
            recent and profile.kv_connector and any(each.counters.prompt_tokens for each in readings)
        )
        connector = first.connector or ("unknown" if has_connector else None)
        return replace(first, engines=engines, connector=connector, prompt_lengths=())

    async def close(self):
        pass

    async def version(self):
        with self._answering():
            return self._simulator.profile.version

    async def is_healthy(self):
        return self._simulator.running

    async def model(self):
        with self._answering(needs_key=True):
            profile = self._simulator.profile
            return Model(profile.model, profile.model, profile.max_model_len)

    async def tokenize(self, model, text):
        with self._answering(model):
            return self._simulator.tokenize(text)

    async def generate(self, model, request, engine, on_token=lambda: None):
        simulator, profile = self._simulator, self._simulator.profile
        with self._answering(model, needs_key=True):
            generation = simulator.submit(_as_understood(request, engine, profile))
            first = asyncio.get_running_loop().call_later(
                generation.steps[0].time - generation.sent_at, on_token
            )
            # HttpClient's limits: on the wait for the first token, and on the whole answer.
            limit = 30 + request.estimated_tokens / 25
            if generation.steps[0].time - generation.sent_at < limit:
                limit += request.max_tokens * 2
            try:
                async with asyncio.timeout(limit):
                    await simulator.finish(generation)
            except TimeoutError:
                raise HungError(f"timed out: no whole answer within {limit:.0f} s") from None
            finally:
                first.cancel()
        return _reply(generation, request, profile)

    def shown(self, text, limit=300):
        return printable(text, limit)

    @contextmanager
    def _answering(self, model=None, needs_key=False):
        profile = self._simulator.profile
        if not self._simulator.running:
            raise ServerGoneError(GONE)
        if needs_key and profile.api_key not in (None, self._api_key):
            raise ServerError("the API key is missing or was refused (HTTP 401); set VLLM_API_KEY")
        try:
            if model not in (None, profile.model):
                raise simulated.Rejected(f"The model `{model}` does not exist.", 404)
            yield
        except simulated.Rejected as error:
            raise RejectedError(f"HTTP {error.status}: {error}") from None
        except simulated.ServerDown:
            raise ServerGoneError("the connection to the simulator broke") from None


def _counters(counted, profile):
    if not profile.prefix_caching:
        caching = (0, 0, 0, 0)
    elif profile.release >= (0, 16):
        by_source = (counted.prompt_tokens, counted.cached_prompt_tokens)
        caching = (counted.cache_queries, counted.cache_hits, *by_source)
    else:
        caching = (counted.cache_queries, counted.cache_hits) * 2
    return Counters(
        counted.drafts,
        counted.draft_tokens,
        counted.accepted_tokens,
        *caching,
        counted.generation_tokens,
        counted.first_tokens,
        counted.finished_by_stop + counted.finished_by_length,
        token_gap_seconds=counted.decode_seconds,
        token_gaps=counted.decode_steps,
        accepted_by_position=tuple(counted.accepted_per_position),
    )


def _knows(field, request, profile):
    return profile.release >= (ChatBody if request.messages else CompletionBody).introduced[field]


def _as_understood(request, engine, profile):
    if request.salt and profile.release < (0, 6, 5):
        raise simulated.Rejected("Extra inputs are not permitted: cache_salt, return_token_ids")
    prompt = request.prompt
    if request.messages:
        prompt = simulated.chat_prompt(
            [(message["role"], message["content"]) for message in request.messages],
            continue_final_message=request.messages[-1]["role"] == "assistant",
            thinking=profile.thinking,
        )
    return simulated.Request(
        encode(prompt) if isinstance(prompt, str) else list(prompt),
        max_tokens=request.max_tokens,
        temperature=request.temperature,
        seed=request.seed,
        ignore_eos=request.ignore_eos,
        cache_salt=request.salt if _knows("cache_salt", request, profile) else None,
        engine=int(engine) if engine is not None and profile.release >= (0, 11, 1) else None,
        only_reply=only_reply(request.fields.get("response_format"), request.fields.get("tools")),
    )


def _reply(generation, request, profile):
    release, tokens, prompt = profile.release, generation.tokens, generation.request.prompt
    reply = Reply(
        prompt_tokens=len(prompt), output_tokens=len(tokens), seconds=generation.ended_at - generation.sent_at
    )
    unprinted = (END, END_THINK) if request.messages and prompt[-1] == THINK else (END,)
    decode = codecs.getincrementaldecoder("utf-8")(errors="replace").decode
    for time, ids in generation.chunks:
        text = decode(b"".join([PIECES[token] for token in ids if token not in unprinted]))
        reply.chunks.append(Chunk(len(ids), text, time - generation.sent_at))
    if request.salt and _knows("return_token_ids", request, profile):
        reply.token_ids = tokens
    detailed = profile.prompt_tokens_details and release >= ((0, 6, 4) if request.messages else (0, 10))
    if detailed and (generation.cached_tokens or release >= (0, 24)):
        reply.cached_tokens = generation.cached_tokens
    if profile.per_request_spec_metrics and profile.method and release >= (0, 29):
        figures = generation.speculation(profile.k)
        reply.draft_stats = DraftStats(tuple(figures["acceptance_histogram"]), figures["num_draft_tokens"])
    return reply
