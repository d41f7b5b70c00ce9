"""A simulated vLLM: a true block cache, a random drafter and a toy model behind vLLM's HTTP API.

It knows nothing of the probes or the checks, so it can prove them wrong.

    simulator = Simulator(Profile(k=12, traffic=Steady(), faults=(WeakDrafter(1.47),)), seed=1)
    app = create_app(simulator)                      # from specwatch.simulator.app

Describe it with `profile.py`, `faults.py` and `traffic.py`. The default profile is MTP on 0.32, which
drops the last block of a hit; `method="draft_model"` does not.

While it runs:

    set_faults(*faults), set_traffic(traffic), restart(profile=None), stop(), sleep(), wake()

Without HTTP, inside an event loop. These raise `Rejected` for a 4xx, and `ServerDown`:

    read()                                           # per engine: counters, running, waiting, kv_usage
    tokenize(text), detokenize(tokens)               # `chat_prompt(messages)` applies the template
    generation = await generate(Request(tokens, max_tokens=64))
    generation.tokens, .chunks, .steps, .cached_tokens, .finish_reason, .speculation(k)

This level shows everything. The profile's flags and version hide things only over HTTP.

The truth, for tests:

    requests                                         # the latest API requests, as `Generation`s
    api_totals                                       # their count, computed tokens and time in flight
    users_totals()                                   # the counters' share that came from users
    running, crashes, starts, process_start_time

Time is the running loop's, and begins at the first use inside one. Users' traffic is worked out only when
something is read. Outside a loop the controls work and the truth can be read, but time stands still.
"""

from specwatch.simulator.chat import chat_prompt
from specwatch.simulator.counters import Counters, EngineReading
from specwatch.simulator.faults import (
    AcceptLoss,
    BadOutput,
    ChunkedPrefillCrash,
    DiesOnPrompt,
    Fault,
    HiddenHits,
    NoFollowUpReuse,
    NoHits,
    NoSecondSendReuse,
    SlowSteps,
    TinyCache,
    WeakDrafter,
)
from specwatch.simulator.generation import Generation
from specwatch.simulator.profile import Group, Profile
from specwatch.simulator.request import Rejected, Request, ServerDown
from specwatch.simulator.server import Simulator
from specwatch.simulator.traffic import Realistic, Steady

__all__ = [
    "AcceptLoss",
    "BadOutput",
    "ChunkedPrefillCrash",
    "Counters",
    "DiesOnPrompt",
    "EngineReading",
    "Fault",
    "Generation",
    "Group",
    "HiddenHits",
    "NoFollowUpReuse",
    "NoHits",
    "NoSecondSendReuse",
    "Profile",
    "Realistic",
    "Rejected",
    "Request",
    "ServerDown",
    "Simulator",
    "SlowSteps",
    "Steady",
    "TinyCache",
    "WeakDrafter",
    "chat_prompt",
]
