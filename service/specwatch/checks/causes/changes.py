"""Settings whose change at a restart can explain any symptom."""

from typing import get_args

from specwatch.checks.causes import clues as c
from specwatch.checks.causes.case import Symptom
from specwatch.checks.causes.cause import Cause

# A fault on one path has a cause that says more. The change is then quoted beside it.
_ON_EVERY_PATH = c.under("cold", "users", "tool-call")

CHANGES = (
    Cause(
        id="kv-dtype",
        name="the KV cache's dtype",
        symptoms=get_args(Symptom),
        needs=(_ON_EVERY_PATH, c.changed("kv_cache_dtype")),
        proofs=(c.changed("kv_cache_dtype"),),
        statement="The KV cache's new dtype has another precision, and takes other kernels.",
        cure=("Set --kv-cache-dtype back to {case.before.kv_cache_dtype}.",),
        trial="Put the dtype back, and change nothing else.",
    ),
    Cause(
        id="backend",
        name="the new attention backend",
        symptoms=get_args(Symptom),
        needs=(_ON_EVERY_PATH, c.changed("attention_backend")),
        proofs=(c.changed("attention_backend"),),
        statement="The new attention backend does worse on this model.",
        cure=("Choose the attention backend {case.before.attention_backend} again.",),
        trial="Put the backend back, and change nothing else.",
    ),
    Cause(
        id="version",
        name="the new version of vLLM",
        symptoms=get_args(Symptom),
        needs=(_ON_EVERY_PATH, c.changed("version")),
        proofs=(c.changed("version"),),
        statement="It came with this build of vLLM, through its code or its defaults.",
        cure=("Go back to {case.before.version}, and report it with `specwatch check --json` of both.",),
        trial="Run the earlier build with today's flags.",
    ),
    Cause(
        id="unseen-change",
        name="a change that specwatch cannot see",
        symptoms=get_args(Symptom),
        needs=(_ON_EVERY_PATH, c.at_a_restart),
        hints=(c.nothing_changed,),
        statement="Something changed at the restart that specwatch cannot see: a flag, a patch, a driver, or "
        "the files behind a name.",
        cure=("Compare the two start-up logs and images, and undo the differences one at a time.",),
        trial="Start the earlier image with the earlier launch line.",
    ),
)
