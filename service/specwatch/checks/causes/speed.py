"""Why decoding is slower."""

from specwatch.checks.causes import clues as c
from specwatch.checks.causes.cause import ACCEPT, RESTART, Cause

SPEED = (
    Cause(
        id="speculation-costs",
        name="the cost of speculating",
        symptoms=("slowdown",),
        needs=(c.began_speculating,),
        proofs=(c.began_speculating,),
        statement="Drafting and verifying cost more than the accepted tokens save.",
        cure=("Lower num_speculative_tokens, use a lighter drafter, or serve without speculation.",),
        trial="Turn speculation off, and change nothing else.",
    ),
    Cause(
        id="speculation-gone",
        name="the loss of the drafter",
        symptoms=("slowdown",),
        needs=(c.stopped_speculating,),
        proofs=(c.stopped_speculating,),
        statement="Each step now makes one token.",
        cure=("Turn speculation back on.", ACCEPT),
        trial="Turn speculation back on, and change nothing else.",
    ),
    Cause(
        id="draft-length",
        name="the new k",
        symptoms=("slowdown",),
        needs=(c.changed("k"),),
        proofs=(c.changed("k"),),
        statement="At this k, what a step accepts pays less well for what it drafts and verifies.",
        cure=("Set num_speculative_tokens back to {case.before.k}, or let `specwatch tune` choose it.",),
        trial="Put k back, and change nothing else.",
    ),
    Cause(
        id="heavier-model",
        name="the new checkpoint",
        symptoms=("slowdown",),
        needs=(c.changed("method", "drafter", "weights", "quantization"),),
        proofs=(c.changed("method", "drafter", "weights", "quantization"),),
        statement="The new drafter, target or quantization takes longer over each step.",
        cure=("Go back to the earlier one.", ACCEPT),
        trial="Put the earlier checkpoint back, and change nothing else.",
    ),
    Cause(
        id="graphs",
        name="lost CUDA graphs",
        symptoms=("slowdown",),
        needs=(c.may_have_lost_graphs,),
        proofs=(c.lost_graphs,),
        statement="Steps no longer run as whole CUDA graphs.",
        cure=(
            "Remove --enforce-eager if it is set, or undo what the start-up log blames for the graph mode.",
        ),
        trial="Compare `cudagraph_mode` in the two start-up logs.",
    ),
    Cause(
        id="device",
        name="a throttled or shared device",
        symptoms=("slowdown",),
        proofs=(c.while_running,),
        hints=(c.nothing_changed,),
        statement="The device or its host is throttled, or shared with other work.",
        cure=("Check the device's clocks, temperature and other processes, and the container's CPU limit.",),
        trial=f"{RESTART}: a slow device stays slow.",
    ),
)
