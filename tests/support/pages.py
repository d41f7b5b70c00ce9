"""Made-up `/metrics` pages."""

from itertools import count

PER_POSITION = "vllm:spec_decode_num_accepted_tokens_per_pos_total"


def page(
    drafts=1000, by_position=(800, 600, 400), queries=100_000, hits=64_000, started=1e9, model="m", engines=1
):
    series = {
        "spec_decode_num_drafts_total": drafts,
        "spec_decode_num_draft_tokens_total": drafts * len(by_position),
        "spec_decode_num_accepted_tokens_total": sum(by_position),
        "prefix_cache_queries_total": queries,
        "prefix_cache_hits_total": hits,
        "request_success_total": queries // 1000,
    }
    lines = [f"process_start_time_seconds {started}"]
    lines.append('vllm:cache_config_info{block_size="16",enable_prefix_caching="True",engine="0"} 1.0')
    for engine in range(engines):
        labels = f'engine="{engine}",model_name="{model}"'
        for name, value in series.items():
            lines += [f"# TYPE vllm:{name} counter", f"vllm:{name}{{{labels}}} {float(value)}"]
        lines += [
            f'{PER_POSITION}{{{labels},position="{position}"}} {float(accepted)}'
            for position, accepted in enumerate(by_position)
        ]
    return "\n".join([*lines, "http_requests_total 7.0"]) + "\n"


def recording(*pages, seconds_apart=5):
    stamps = count(1_800_000_000_000, 1000 * seconds_apart)
    return "".join(f"# scrape_unix_ms {next(stamps)}\n{each}" for each in pages)


def _each_line(template):
    return lambda text: "".join(template.format(line) for line in text.splitlines())


# Ways in which people save a text file.
AS_SAVED = {
    "clean": str,
    "crlf": _each_line("{}\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "blank lines": _each_line("\n{}\n"),
    "colour": _each_line("\x1b[32m{}\x1b[0m\n"),
    "trailing spaces": _each_line("{}  \n"),
    "no last newline": str.rstrip,
}
PREFIXED = _each_line("vllm-1  | 2027-01-01T00:00:00Z {}\n")
