"""What a cause is, and the steps that many cures share."""

from dataclasses import dataclass
from typing import NamedTuple

from specwatch.checks.causes.case import Case, Symptom
from specwatch.checks.causes.clues import Clue, Test, has_graphs, no, since, speculates


class Step(NamedTuple):
    """A sentence that is said only where its flag exists and could help."""

    text: str
    needs: tuple[Test, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Cause:
    id: str
    # A noun phrase, for when it is the runner-up.
    name: str
    symptoms: tuple[Symptom, ...]
    # It cannot be true unless all of these are.
    needs: tuple[Test, ...] = ()
    # A proof sets it apart from causes with none. A hint only makes it likelier.
    proofs: tuple[Clue, ...] = ()
    hints: tuple[Clue, ...] = ()
    # Texts may name `{case.…}`.
    statement: str
    cure: tuple[str | Step, ...]
    # What to do, and what would then show that it is this cause and no other.
    trial: str


def wording(steps: tuple[str | Step, ...], case: Case) -> str:
    whole = (Step(step) if isinstance(step, str) else step for step in steps)
    return " ".join(step.text.format(case=case) for step in whole if all(test(case) for test in step.needs))


RESTART = "Restart vLLM with nothing changed"
EAGER = Step("Try --enforce-eager.", (has_graphs,))
NO_ASYNC = Step("Try --no-async-scheduling.", (since(0, 14),))
OTHER_BACKEND = (
    Step("Try another --attention-backend.", (since(0, 13),)),
    Step("Try another VLLM_ATTENTION_BACKEND.", (no(since(0, 13)),)),
)
NO_DRAFTER = Step("Serve such requests without speculation until it is mended.", (speculates,))
NO_CACHE = (
    Step("Meanwhile --no-enable-prefix-caching avoids it.", (since(0, 7),)),
    Step("Meanwhile, leaving out --enable-prefix-caching avoids it.", (no(since(0, 7)),)),
)
ACCEPT = "If the change is intended, run `specwatch baseline --accept` or save a new baseline."
