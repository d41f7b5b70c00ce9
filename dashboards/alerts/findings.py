"""One alert for each check that specwatch has confirmed, and one for what it only suspects."""

from dashboards import settings
from dashboards.alerts.rule import PERCENT, THIS_SERVER, Group, Rule, Severity, alert, number, record
from dashboards.promql import SERVER, in_state
from specwatch.model.result import CheckId

_CONFIRMED = "server_check:specwatch_finding_severity:confirmed"
_WAIVED = f"unless on ({SERVER}, check) specwatch_check_waived == 1"
_IF_INTENDED = "If the change is intended, run `specwatch baseline --accept`."


def confirmed(check: CheckId) -> str:
    return f'{_CONFIRMED}{{check="{check}"}}'


def _figure(metric: str, sentence: str, *matchers: str, decimals: int = 0) -> str:
    """A sentence around another series of the alert's server, left out when that was not measured."""
    # %q quotes each label's value, so that no name can change the query.
    selector = ",".join([*(f"{label}=%q" for label in settings.SERVER_LABELS), *matchers])
    values = " ".join(f"$labels.{label}" for label in settings.SERVER_LABELS)
    text = sentence.format(f'{{{{ . | first | value | printf "%.{decimals}f" }}}}')
    return f"{{{{ with printf `{metric}{{{selector}}}` {values} | query }}}} {text}{{{{ end }}}}"


def _finding(
    check: CheckId,
    summary: str,
    description: str,
    remedy: str,
    *,
    severity: Severity = "warning",
    explained_by: CheckId | None = None,
) -> Rule:
    expr = confirmed(check)
    if explained_by:
        expr += f"\nunless on ({SERVER}) {confirmed(explained_by)}"
    return alert(
        "Specwatch" + check.title().replace("-", ""),
        expr,
        lasting="0m" if severity == "critical" else settings.REGRESSED_FOR,
        severity=severity,
        summary=summary,
        description=description,
        remedy=remedy,
        runbook=f"checks/{check}.md",
    )


_RULES = [
    # The rule reads its own last value. Otherwise a restart of either program would send "resolved"
    # for a fault that nobody has looked at again.
    record(
        _CONFIRMED,
        f"""
        (
          (specwatch_finding_severity and on ({SERVER}, check) {in_state("regressed")})
          or ({_CONFIRMED} and on ({SERVER}, check) {in_state("unknown")})
          or ({_CONFIRMED} and on (job, instance) up == 0)
        )
        {_WAIVED}
        """,
    ),
    _finding(
        "accept-collapse",
        "The drafter's accept length has collapsed.",
        f"On {THIS_SERVER} the drafter loses {number(1)} tokens per step "
        "({{ $labels.cause }})."
        + _figure(
            "specwatch_probe_accept_length",
            "Its accept length on predictable text is {}.",
            'probe="predictable"',
            decimals=2,
        )
        + _figure("specwatch_draft_length_tokens", "It drafts {} tokens per step."),
        '{{ if eq $labels.cause "later-positions" }}Lower num_speculative_tokens to the positions that '
        "still work, or undo the last upgrade.{{ else }}Undo the last patch or upgrade, and check that the "
        "drafter was made for this target. A page-size patch must scale the drafter's block as well as pad "
        "its page.{{ end }}",
    ),
    _finding(
        "accept-conditional",
        "The drafter fails under some conditions.",
        f"On {THIS_SERVER} the drafter passes a plain request and fails under {number(0)} of the other "
        "conditions, first of all: {{ $labels.cause }}.",
        "Undo the last patch or upgrade. The status page names the setting that avoids each condition.",
        # A corrupted answer also fails its drafts.
        explained_by="output-corruption",
    ),
    _finding(
        "accept-regression",
        "Accept length is below the baseline.",
        f"On {THIS_SERVER} fixed prompts accept {PERCENT} less than the baseline did "
        "({{ $labels.cause }}).",
        '{{ if eq $labels.cause "speculation-gone" }}Restore --speculative-config.{{ else }}Undo the '
        "changes since the baseline one at a time; if there were none, restart vLLM.{{ end }} "
        + _IF_INTENDED,
    ),
    _finding(
        "output-corruption",
        "vLLM gives corrupted answers.",
        f"{THIS_SERVER} repeatedly answers with garbage, a loop or nothing under {number(0)} of the tested "
        "conditions, first of all: {{ $labels.cause }}.",
        "Take the server out of traffic, then undo the last patch or upgrade. If only `warm` fails, pass "
        "--no-enable-prefix-caching.",
        severity="critical",
    ),
    _finding(
        "slowdown",
        "Decoding is slower than the baseline.",
        f"On {THIS_SERVER} fixed prompts decode {PERCENT} slower than the baseline did under like load.",
        '{{ if eq $labels.cause "speculation" }}Lower num_speculative_tokens, or turn speculation off.'
        "{{ else }}Compare the attention backend, the graph mode and the GPU's clocks with the baseline's."
        "{{ end }} " + _IF_INTENDED,
    ),
    _finding(
        "block-blowup",
        "Prefix-cache hits land on too coarse a grid.",
        f"On {THIS_SERVER} each request computes about {number(0)} cached tokens again."
        + _figure("specwatch_hit_alignment_tokens", "Hits round down to multiples of {} tokens.")
        + _figure("specwatch_attention_block_size_tokens", "The attention block is {}."),
        "Make the drafter's block divide the target's, or restore the earlier block settings. "
        "`specwatch plan` shows the grid that each setting gives.",
    ),
    _finding(
        "cache-miss",
        "The prefix cache does not hit where it should.",
        f"{THIS_SERVER} computes a prompt again that it has just seen ({{{{ $labels.cause }}}}).",
        '{{ if eq $labels.cause "turned-off" }}Pass --enable-prefix-caching.{{ else }}Check '
        "--mamba-cache-mode, --block-size, and that this version can cache this model.{{ end }}",
    ),
    _finding(
        "hit-rate-drop",
        "The prefix-cache hit rate fell, and the server is the cause.",
        f"On {THIS_SERVER} users lost cache hits on {PERCENT} of their prompt tokens "
        "({{ $labels.cause }}).",
        "Give the KV cache more room, lower --max-num-seqs, or add a replica and route by prefix.",
    ),
    _finding(
        "crash",
        "vLLM crashed.",
        f"The log of {THIS_SERVER} holds a crash with the signature {{{{ $labels.cause }}}}.",
        "Look up {{ $labels.cause }} in the runbook. The status page has the traceback and the fix.",
        severity="critical",
    ),
    alert(
        "SpecwatchSuspected",
        f"{in_state('suspected')}\n{_WAIVED}",
        lasting=settings.SUSPECTED_FOR,
        severity="info",
        summary="specwatch suspects a fault that it can neither confirm nor clear.",
        description=f"{{{{ $labels.check }}}} has been suspected on {THIS_SERVER} for "
        f"{settings.SUSPECTED_FOR}.",
        remedy="Read the evidence on the status page, which says what was not tested.",
        runbook="checks/{{ $labels.check }}.md",
    ),
]

GROUP: Group = {"name": "specwatch-findings", "rules": _RULES}
