"""Reads a streamed completion, chunk by chunk: a chunk's size is how many tokens one step accepted."""

import json
from collections.abc import Callable
from typing import Any

from specwatch_probes.client.protocol import Chunk, DraftStats, Reply
from specwatch_probes.errors import RejectedError, ServerError, ServerGoneError
from specwatch_probes.metrics.page import MAX_POSITIONS

MAX_COUNT = 1 << 31
MAX_TOOL_CALLS = 1024


class ReplyReader:
    def __init__(self, on_token: Callable[[], None] = lambda: None, *, may_fail: bool = False) -> None:
        self._on_token, self._may_fail = on_token, may_fail
        self._reply = Reply()
        self._unfinished_line = bytearray()
        self._done = False

    def feed(self, data: bytes, seconds: float) -> None:
        self._unfinished_line += data
        if b"\n" not in data:
            return
        *lines, self._unfinished_line = self._unfinished_line.split(b"\n")
        for line in lines:
            if not line.startswith(b"data:"):
                continue
            payload = line[len("data:") :].strip()
            if payload == b"[DONE]":
                self._done = True
                continue
            try:
                self._read_event(json.loads(payload), seconds)
            except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
                raise ServerError("the reply is not a vLLM completion stream") from error

    def finish(self, seconds: float) -> Reply:
        self.feed(b"\n", seconds)
        if not self._done:
            if self._reply.chunks:
                raise ServerGoneError("the reply was cut short")
            raise ServerError("the reply is not a vLLM completion stream")
        if not self._reply.prompt_tokens:
            raise ServerError("the reply has no token counts")
        self._reply.seconds = seconds
        return self._reply

    def _read_event(self, event: dict[str, Any], seconds: float) -> None:
        # A dead engine is reported in other words.
        if self._may_fail and self._reply.prompt_tokens and error_message(event) == "Internal server error":
            self._reply.failed = True
            return
        if event.get("error") or event.get("object") == "error":
            error = event["error"] if isinstance(event.get("error"), dict) else event
            kind = RejectedError if error.get("code") == 400 else ServerGoneError
            raise kind(f"the server sent an error in its reply: {error_message(event)}")
        reply = self._reply
        new_tokens = None
        if usage := event.get("usage"):
            total = _count(usage.get("completion_tokens") or 0)
            new_tokens, reply.output_tokens = max(total - reply.output_tokens, 0), total
            reply.prompt_tokens = _count(usage["prompt_tokens"])
            cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
            if cached is not None:
                reply.cached_tokens = _count(cached, reply.prompt_tokens)
        if stats := (event.get("metrics") or {}).get("speculative_decoding"):
            histogram = tuple(map(_count, stats["acceptance_histogram"][: MAX_POSITIONS + 1]))
            drafted = _count(stats["num_draft_tokens"])
            # Under adaptive verification the histogram counts a draft that was never read as rejected.
            if stats.get("num_verified_draft_tokens", drafted) == drafted:
                reply.draft_stats = DraftStats(histogram, drafted)
        for choice in event.get("choices") or ():
            if choice.get("finish_reason") in ("error", "abort"):
                raise ServerGoneError(f"the server ended the reply with '{choice['finish_reason']}'")
            delta = choice.get("delta") or {}
            thought = delta.get("reasoning") or delta.get("reasoning_content") or ""
            text = "".join((thought, delta.get("content") or "", choice.get("text") or ""))
            reply.thought += thought
            for call in delta.get("tool_calls") or ():
                index, function = _count(call.get("index") or 0, MAX_TOOL_CALLS), call.get("function") or {}
                name, arguments = reply.tool_calls.get(index, ("", ""))
                reply.tool_calls[index] = (
                    str(function.get("name") or name),
                    arguments + (function.get("arguments") or ""),
                )
            if (ids := choice.get("token_ids")) is not None:
                reply.token_ids += map(_count, ids)
                new_tokens = len(ids)
            if text or new_tokens:
                reply.chunks.append(Chunk(new_tokens or None, text, seconds))
                self._on_token()


def error_message(body: Any) -> str:
    """The message in any of vLLM's error shapes."""
    while isinstance(body, dict):
        body = body.get("error") or body.get("message") or body.get("detail")
    return body if isinstance(body, str) else "no reason given"


def _count(value: object, most: int = MAX_COUNT) -> int:
    if not isinstance(value, int) or not 0 <= value <= most:
        raise ValueError(value)
    return value
