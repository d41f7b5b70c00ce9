"""Reads saved metrics: one page, or many joined, each after an optional `# scrape_unix_ms N`."""

import re
from collections.abc import Iterator
from typing import TextIO

from specwatch_probes.errors import InputError
from specwatch_probes.metrics.other_programs import is_router, program_behind
from specwatch_probes.metrics.page import MAX_PAGE_BYTES, build_scrape, find_samples
from specwatch_probes.metrics.scrape import Scrape
from specwatch_probes.text import without_colour

MAX_LINE_CHARS = 1 << 20

_STAMP = re.compile(r"(scrape_unix_ms)[ \t]+(\d{1,16})[ \t]*\n")
# How vLLM writes a whole count. Anything else at the very end of a file may have lost digits.
_WHOLE_NUMBER = re.compile(r"\d+\.0|[\d.]+e[+-]\d\d")


def read_pages(stream: TextIO) -> Iterator[tuple[float | None, Scrape]]:
    """Each page with its Unix time, if it has one. Memory does not grow with the number of pages."""
    earlier: dict[str, str] = {}
    for at, samples in _split_pages(stream):
        # A recording that was stopped leaves part of a page, whose missing series would read as a reset.
        if samples.keys() < earlier.keys() and all(
            samples[series] == earlier[series] for series in samples if series.startswith("process_")
        ):
            continue
        if scrape := build_scrape(samples):
            earlier = samples
            yield at, scrape


def _split_pages(stream: TextIO) -> Iterator[tuple[float | None, dict[str, str]]]:
    at: float | None = None
    samples: dict[str, str] = {}
    page_chars = 0
    while text := _read_whole_lines(stream):
        if not samples and (program := program_behind(text)) and (is_router(text) or "vllm" not in text):
            raise InputError(f"the source of these metrics {program}")
        for found in sorted([*find_samples(text), *_STAMP.finditer(text)], key=re.Match.start):
            series, value = found.groups()
            if found.re is _STAMP:
                yield at, samples
                at, samples, page_chars = int(value) / 1000, {}, 0
            elif found.end() < len(text) or _WHOLE_NUMBER.fullmatch(value):
                if series in samples:
                    yield at, samples
                    at, samples, page_chars = None, {}, 0
                samples[series] = value
                page_chars += len(series)
        if page_chars > MAX_PAGE_BYTES:
            raise InputError(f"a metrics page is over {MAX_PAGE_BYTES >> 20} MiB")
    yield at, samples


def _read_whole_lines(stream: TextIO) -> str:
    text, rest = stream.read(1 << 18), stream.readline(MAX_LINE_CHARS)
    if len(rest) == MAX_LINE_CHARS:
        raise InputError(f"a line of the metrics is over {MAX_LINE_CHARS >> 20} MiB")
    return without_colour(text + rest)
