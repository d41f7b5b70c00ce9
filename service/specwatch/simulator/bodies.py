"""The JSON that clients send, and what each version makes of it."""

import json
import re
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from specwatch.simulator.chat import chat_prompt
from specwatch.simulator.profile import Profile
from specwatch.simulator.request import Rejected, Request
from specwatch.simulator.tokenizer import encode


class Body(BaseModel):
    model_config = ConfigDict(extra="allow")
    introduced: ClassVar[dict[str, tuple[int, ...]]] = {}

    model: str | None = None

    @classmethod
    def parse(cls, content: bytes, profile: Profile) -> Self:
        try:
            body = cls.model_validate_json(content)
        except ValidationError as error:
            raise Rejected(str(error.errors(include_url=False, include_input=False))) from error
        too_new = {name for name, release in cls.introduced.items() if profile.release < release}
        unknown = (too_new & body.model_fields_set) | (set(body.model_extra or ()) - _WITHOUT_EFFECT)
        if unknown and profile.release < (0, 6, 5):
            raise Rejected(f"Extra inputs are not permitted: {', '.join(sorted(unknown))}")
        if body.model not in (None, profile.model):
            raise Rejected(f"The model `{body.model}` does not exist.", 404)
        return body.model_copy(update={name: cls.model_fields[name].default for name in too_new})


# Every version knows these, and the toy model has no use for them.
_WITHOUT_EFFECT = {
    "add_special_tokens",
    "frequency_penalty",
    "logprobs",
    "n",
    "presence_penalty",
    "repetition_penalty",
    "skip_special_tokens",
    "stop",
    "top_k",
    "top_p",
    "user",
}


class TokenizeBody(Body):
    prompt: str


class DetokenizeBody(Body):
    tokens: list[int]


class StreamOptions(BaseModel):
    include_usage: bool = False
    continuous_usage_stats: bool = False


class GenerationBody(Body):
    max_tokens: int | None = None
    temperature: float = Field(default=1.0, ge=0)
    seed: int | None = None
    ignore_eos: bool = False
    min_tokens: int = 0
    stream: bool = False
    stream_options: StreamOptions | None = None
    cache_salt: str | None = Field(default=None, min_length=1)
    return_token_ids: bool = False
    response_format: dict[str, Any] | None = None
    tools: list[dict[str, Any]] | None = None

    def request(self, prompt: list[int], rank: str, profile: Profile) -> Request:
        salt = self.cache_salt
        if salt and profile.release >= (0, 30) and not re.fullmatch(r"[^@/\\\x00]{1,128}", salt):
            raise Rejected("cache_salt must have at most 128 characters, and no '@', '/', '\\' or NUL.")
        if self.stream_options and not self.stream:
            raise Rejected("Stream options can only be defined when `stream=True`.")
        pinned = profile.release >= (0, 11, 1) and re.fullmatch(r"-?[0-9]{1,9}", rank)
        return Request(
            prompt,
            max_tokens=profile.max_model_len - len(prompt) if self.max_tokens is None else self.max_tokens,
            temperature=self.temperature,
            seed=self.seed,
            cache_salt=salt,
            engine=int(rank) if pinned else None,
            ignore_eos=self.ignore_eos,
            min_tokens=self.min_tokens,
            only_reply=only_reply(self.response_format, self.tools),
        )


def only_reply(response_format: dict[str, Any] | None, tools: list[dict[str, Any]] | None) -> str | None:
    """The toy model calls the first tool on offer, and gives the first value that a schema lists."""
    if tools:
        schema = tools[0]["function"].get("parameters", {})
    elif response_format and response_format["type"] != "text":
        schema = response_format.get("json_schema", {}).get("schema", {})
    else:
        return None
    return json.dumps(schema.get("enum", [dict.fromkeys(schema.get("required", ()), "river")])[0])


class CompletionBody(GenerationBody):
    introduced: ClassVar = {"cache_salt": (0, 10), "return_token_ids": (0, 10, 2)}

    prompt: str | list[int]
    max_tokens: int | None = 16

    def prompt_tokens(self) -> list[int]:
        return encode(self.prompt) if isinstance(self.prompt, str) else self.prompt


class Message(BaseModel):
    role: str
    content: str


class ChatBody(GenerationBody):
    introduced: ClassVar = {"cache_salt": (0, 9), "return_token_ids": (0, 10, 2)}

    messages: list[Message] = Field(min_length=1)
    add_generation_prompt: bool = True
    continue_final_message: bool = False
    chat_template_kwargs: dict[str, object] | None = None

    def prompt_tokens(self, profile: Profile) -> list[int]:
        if self.continue_final_message and self.add_generation_prompt:
            raise Rejected("Cannot set both `continue_final_message` and `add_generation_prompt` to True.")
        text = chat_prompt(
            [(message.role, message.content) for message in self.messages],
            continue_final_message=self.continue_final_message,
            thinking=profile.thinking
            and bool((self.chat_template_kwargs or {}).get("enable_thinking", True)),
        )
        return encode(text)
