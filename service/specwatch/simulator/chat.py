"""The toy model's chat template."""

from collections.abc import Sequence

_SYSTEM = ("system", "You are a helpful assistant, and you answer in plain words.")


def chat_prompt(
    messages: Sequence[tuple[str, str]], *, continue_final_message: bool = False, thinking: bool = False
) -> str:
    """Turns pairs of (role, content) into the text that the model continues."""
    turns = messages if messages[0][0] == "system" else [_SYSTEM, *messages]
    text = "<|end|>\n".join(f"<|turn|>{role}\n{content}" for role, content in turns)
    if continue_final_message:
        return text
    return f"{text}<|end|>\n<|turn|>assistant\n{'<think>' if thinking else ''}"
