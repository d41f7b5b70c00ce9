"""The JSON that the server sends for a generation, whole or as a stream."""

import codecs
import json
import time
from collections.abc import AsyncIterator, Sequence

from specwatch.simulator.bodies import ChatBody, GenerationBody, StreamOptions
from specwatch.simulator.generation import Chunk, Generation
from specwatch.simulator.profile import Profile
from specwatch.simulator.tokenizer import END, END_THINK, PIECES, THINK

Json = dict[str, object]


class Answer:
    def __init__(self, body: GenerationBody, generation: Generation, profile: Profile, number: int) -> None:
        self._body, self._generation, self._profile = body, generation, profile
        self._chat = isinstance(body, ChatBody)
        self._reasoning = self._chat and generation.request.prompt[-1] == THINK
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        chat_object = "chat.completion.chunk" if body.stream else "chat.completion"
        self._head: Json = {
            "id": f"{'chatcmpl' if self._chat else 'cmpl'}-{number:016x}",
            "object": chat_object if self._chat else "text_completion",
            "created": int(time.time()),
            "model": profile.model,
        }

    def whole(self) -> Json:
        choice = self._choice(self._generation.tokens, last=True)
        if self._chat:
            return self._head | {"choices": [choice]} | self._prompt_ids() | self._summary()
        return self._head | {"choices": [choice | self._prompt_ids()]} | self._summary()

    async def events(self, chunks: AsyncIterator[Chunk]) -> AsyncIterator[str]:
        options, sent = self._body.stream_options or StreamOptions(), 0
        async for chunk in chunks:
            first, sent = not sent, sent + len(chunk.tokens)
            if first and self._chat:
                opening = {"index": 0, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}
                yield self._event({"choices": [opening]} | self._prompt_ids())
            choice = self._choice(chunk.tokens, last=sent == len(self._generation.reply.tokens))
            fields: Json = {"choices": [choice | self._prompt_ids() if first and not self._chat else choice]}
            if options.include_usage and options.continuous_usage_stats:
                fields["usage"] = self._usage(sent)
            yield self._event(fields)
        if options.include_usage:
            yield self._event({"choices": []} | self._summary())
        yield "data: [DONE]\n\n"

    def _event(self, fields: Json) -> str:
        return f"data: {json.dumps(self._head | fields, separators=(',', ':'))}\n\n"

    def _choice(self, tokens: list[int], last: bool) -> Json:
        reason = self._generation.finish_reason if last else None
        choice: Json = {"index": 0, "logprobs": None, "finish_reason": reason, "stop_reason": None}
        if self._body.return_token_ids:
            choice["token_ids"] = tokens
        if not self._chat:
            return choice | {"text": self._text(tokens)}
        message: Json = {} if self._body.stream else {"role": "assistant", "content": None}
        if self._reasoning:
            self._reasoning = END_THINK not in tokens
            split = len(tokens) if self._reasoning else tokens.index(END_THINK)
            name = "reasoning" if self._profile.release >= (0, 11, 1) else "reasoning_content"
            message[name], tokens = self._text(tokens[:split]), tokens[split + 1 :]
        if tools := self._body.tools:
            call = {"name": tools[0]["function"]["name"], "arguments": self._text(tokens)}
            message["tool_calls"] = [{"index": 0, "type": "function", "function": call}]
        elif not self._reasoning:
            message["content"] = self._text(tokens)
        return choice | {"delta" if self._body.stream else "message": message}

    def _text(self, tokens: Sequence[int]) -> str:
        return self._decoder.decode(b"".join(PIECES[token] for token in tokens if token != END))

    def _prompt_ids(self) -> Json:
        return {"prompt_token_ids": self._generation.request.prompt} if self._body.return_token_ids else {}

    def _usage(self, completion: int) -> Json:
        prompt = len(self._generation.request.prompt)
        return {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}

    def _summary(self) -> Json:
        profile, generation = self._profile, self._generation
        usage = self._usage(len(generation.tokens))
        detailed = profile.prompt_tokens_details and profile.release >= ((0, 6, 4) if self._chat else (0, 10))
        if detailed and (generation.cached_tokens or profile.release >= (0, 24)):
            usage["prompt_tokens_details"] = {"cached_tokens": generation.cached_tokens}
        elif not self._body.stream and profile.release >= (0, 6, 4):
            usage["prompt_tokens_details"] = None
        if not (profile.per_request_spec_metrics and profile.method and profile.release >= (0, 29)):
            return {"usage": usage}
        figures = generation.speculation(profile.k)
        if profile.per_request_spec_metrics == "summary":
            del figures["per_step_accepted"], figures["per_step_drafted"]
        return {"usage": usage, "metrics": {"speculative_decoding": figures}}
