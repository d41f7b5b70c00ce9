"""Rows of text as columns in a terminal, or as a Markdown table."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import click

from specwatch_probes.text import printable

Rows = Sequence[Sequence[str]]


def columns(rows: Rows, *, right: range = range(0)) -> list[str]:
    """The first row is the head. Cells may be styled, so a server's text must be made printable first."""
    widths = [max(map(_width, column)) for column in zip_longest(*rows, fillvalue="")]

    def padded(at: int, cell: str) -> str:
        space = " " * (widths[at] - _width(cell))
        return space + cell if at in right else cell + space

    head, *body = ("  ".join(padded(*each) for each in enumerate(row)).rstrip() for row in rows)
    return [click.style(head, bold=True), *body]


def markdown_table(rows: Rows, *, right: range = range(0)) -> list[str]:
    head, *body = ("| " + " | ".join(map(markdown_text, row)) + " |" for row in rows)
    return [head, "|" + "".join("--:|" if at in right else "---|" for at in range(len(rows[0]))), *body]


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~#@!$]|:(?=//)|(?<=www)\.", r"\\\g<0>", printable(click.unstyle(text)))


def _width(cell: str) -> int:
    return len(click.unstyle(cell))
