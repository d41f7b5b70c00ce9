"""The facts from which a finding's cause is chosen. None means that a fact is not known."""

from dataclasses import dataclass
from typing import Literal

from specwatch.model.report import Server

Symptom = Literal["collapse", "conditional", "regression", "slowdown", "corruption"]


@dataclass(frozen=True, slots=True)
class Case:
    symptom: Symptom
    now: Server
    # The version, if the server's features bear it out.
    release: tuple[int, int, int] | None = None
    # The last process in which this was right, if that was not this one.
    before: Server | None = None
    began_while_running: bool = False

    # The requests that show it. `users` is their own traffic, of which nothing is known.
    condition: str = "cold"
    context_tokens: int | None = None
    # Whether no other request shared their steps.
    alone: bool = False
    # The share of drafts whose first token was accepted, and the first position that fails after good ones.
    first_rate: float | None = None
    fails_from: int | None = None
    spares_an_engine: bool = False

    has_mamba: bool | None = None
    # The smallest block of any KV cache group, and the target's attention block.
    smallest_block: int | None = None
    # The target's block, or a multiple of all blocks.
    larger_block: int | None = None
    max_length: int | None = None
    drafter_max_length: int | None = None
