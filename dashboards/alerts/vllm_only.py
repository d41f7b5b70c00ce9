"""Rules on vLLM's own counters, for servers with no specwatch. Counters follow traffic, so most only hint."""

from collections.abc import Callable

from dashboards import settings
from dashboards.alerts.rule import PERCENT, Group, Rule, alert, number, record

_MODEL = "job, model_name"
_THIS_SERVER = "{{ $labels.instance }} ({{ $labels.model_name }})"
_CONFIRM = "Run `specwatch check` against the server, to tell a fault from a change of traffic."

_DRAFTS = "vllm:spec_decode_num_drafts_total"
_ACCEPTED = "vllm:spec_decode_num_accepted_tokens_total"
_REQUESTS = "vllm:request_success_total"
_BY_SOURCE = "vllm:prompt_tokens_by_source_total"


def _recent(counter: str) -> str:
    return f"sum without (engine, source, finished_reason) (increase({counter}[{settings.TRAFFIC_WINDOW}]))"


def _usual(counter: str) -> str:
    """Over all of a model's servers, since a rollout replaces every instance."""
    return f"sum by ({_MODEL}) (increase({counter}[1d] offset 1h))"


def _ratios(level: str, period: str, total: Callable[[str], str]) -> list[Rule]:
    """Accept length and hit rate, each present only over enough traffic."""
    return [
        record(
            f"{level}:vllm_accept_length:{period}",
            f"1 + {total(_ACCEPTED)}\n  / ({total(_DRAFTS)} >= {settings.LEAST_DRAFTS})",
        ),
        # The lookup counters are second choice: up to 0.26 they count a waiting request at every step.
        record(
            f"{level}:vllm_hit_rate:{period}",
            f"""
            (
              {total(_BY_SOURCE + '{source="local_cache_hit"}')}
                / ({total(_BY_SOURCE)} > 0)
              or {total("vllm:prefix_cache_hits_total")}
                / ({total("vllm:prefix_cache_queries_total")} > 0)
            )
            and {total(_REQUESTS)} >= {settings.LEAST_REQUESTS}
            """,
        ),
    ]


_LENGTH = "instance:vllm_accept_length:recent"
# A healthy drafter of one or two tokens can score this low. Drafts cut short keep k = 3 a little under 3.
_DEAD = f"""
{_LENGTH} < {settings.DEAD_ACCEPT_LENGTH}
and {_recent("vllm:spec_decode_num_draft_tokens_total")}
  / {_recent(_DRAFTS)} > 2.5
"""

_RULES = [
    *_ratios("instance", "recent", _recent),
    *_ratios("model", "usual", _usual),
    alert(
        "VllmDrafterDead",
        _DEAD,
        lasting="15m",
        severity="warning",
        summary="Almost no draft token is accepted.",
        description=f"Accept length on {_THIS_SERVER} is {number(2)}, "
        f"under the {settings.DEAD_ACCEPT_LENGTH} that healthy drafters reach.",
        remedy=_CONFIRM,
    ),
    alert(
        "VllmAcceptLengthFell",
        f"({_LENGTH} < {settings.WEAK_ACCEPT_LENGTH})\n"
        f"  < on ({_MODEL}) group_left () model:vllm_accept_length:usual / 2\n"
        f"unless ({_DEAD})",
        lasting="30m",
        severity="info",
        summary="Accept length fell to under half of the usual.",
        description=f"Accept length on {_THIS_SERVER} is {number(2)}, under half of the past day's.",
        remedy=_CONFIRM,
    ),
    alert(
        "VllmHitRateFell",
        f"""
        instance:vllm_hit_rate:recent
          < on ({_MODEL}) group_left () (model:vllm_hit_rate:usual >= {settings.LEAST_USUAL_HIT_RATE}) / 2
        """,
        lasting="30m",
        severity="info",
        summary="The prefix-cache hit rate fell to under half of the usual.",
        description=f"The hit rate on {_THIS_SERVER} is {PERCENT}, under half of the past day's.",
        remedy=_CONFIRM,
    ),
]

GROUP: Group = {"name": "vllm-only", "interval": "1m", "rules": _RULES}
