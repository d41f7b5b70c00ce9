"""The report as text. It needs no terminal library, whose import would double the command's time."""

import textwrap
from collections.abc import Iterable

from specwatch.plan.report import Report

WIDTH = 100


def render(report: Report) -> str:
    speculation = f"speculation by {report['method']}" if report["method"] else "no speculation"
    caching = "on" if report["prefix_caching"] else "off"
    lines = [
        f"vLLM {report['vllm_version']} on {report['platform']}, {speculation}, prefix caching {caching}"
    ]
    lines.append("")
    for sentence in filter(None, (f"Verdict: {_summary(report)}", report["cause"], report["remedy"])):
        lines += textwrap.wrap(sentence, WIDTH, break_on_hyphens=False)
    lines += _table(report) + _figures(report)
    lines += _section("Working", report["working"])
    lines += _section("With a patch", (_cure(patch["description"], patch) for patch in report["patches"]))
    if report["verdict"] != "sound" or report["remedy"]:
        cures = [_cure(_settings(alternative), alternative) for alternative in report["alternatives"]]
        lines += _section("Without a patch, best first", cures or ["No nearby setting avoids this."])
    ignored = [f"Ignored: {', '.join(report['ignored_flags'])}."] if report["ignored_flags"] else []
    return "\n".join(lines + _section("Notes", report["notes"] + ignored))


def _summary(outcome: Report) -> str:
    if outcome["crash"]:
        return f"crash ({outcome['crash']})"
    if outcome["hit_alignment"] is None:
        return f"starts with attention block {outcome['attention_block_size']}, and caches no prefixes"
    lost = f"a request loses {outcome['tokens_lost_per_request']} tokens"
    if ways := outcome["tokens_lost_by_way"]:
        lost = (
            "a replay loses {replay} tokens, a shared prefix {shared_prefix} and a chat turn {chat}".format(
                **ways
            )
        )
    return f"{outcome['verdict']}: hits land on multiples of {outcome['hit_alignment']}, and {lost}"


def _table(report: Report) -> list[str]:
    rows = [f"{'Cache':<26}{'Layers':>7}{'Block':>10}{'Page bytes':>13}{'Padding':>10}"]
    for cache in report["caches"]:
        padding = cache["padding_bytes"] / (cache["page_bytes"] - cache["padding_bytes"])
        rows.append(
            f"{cache['name']:<26}{cache['layers']:>7}{cache['block_size']:>10}"
            f"{cache['page_bytes']:>13}{padding:>10.2%}"
        )
    return ["", *rows] if report["caches"] else []


def _figures(report: Report) -> list[str]:
    prompt, sends = report["prompt_tokens"], report["hit_tokens_by_send"]
    figures = {
        "Attention block": report["attention_block_size"],
        "Scheduler block": report["scheduler_block_size"],
        "Shortest prefix that can hit": report["shortest_prefix_tokens"],
        f"Cached of {prompt} tokens, sent three times": sends and ", ".join(map(str, sends)),
        "Points of hit rate lost on a shared prefix of that length": report["hit_rate_points_lost"],
    }
    lines = [f"{label}: {value}" for label, value in figures.items() if value is not None]
    return ["", *lines] if lines else []


def _settings(alternative: Report) -> str:
    prices = f" ({'; '.join(alternative['prices'])})" if alternative["prices"] else ""
    return " and ".join(alternative["changes"]) + prices


def _cure(change: str, outcome: Report) -> str:
    return " ".join([f"{change} -> {_summary(outcome)}.", *outcome["notes"]])


def _section(title: str, items: Iterable[str]) -> list[str]:
    wrapper = textwrap.TextWrapper(WIDTH, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    lines = [line for item in items for line in wrapper.wrap(item)]
    return ["", title, *lines] if lines else []
