"""The manual at /docs, so that the link in an alert opens."""

import re
from functools import cache
from itertools import pairwise
from pathlib import Path

from markupsafe import Markup

from specwatch.render.rendering import render


@cache
def _pages() -> dict[str, Path]:
    package = Path(__file__).resolve().parents[1]
    # A wheel holds the manual. A checkout has it at its top.
    folder = package / "docs" if (package / "docs").is_dir() else package.parents[1] / "docs"
    return {path.relative_to(folder).as_posix(): path for path in folder.rglob("*.md")}


def runbook(name: str) -> str | None:
    """`name` keeps its .md, so that the pages' links to each other hold."""
    if name not in _pages():
        return None
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse(_pages()[name].read_text(encoding="utf-8"))
    for token, following in pairwise(tokens):
        if token.type == "heading_open":
            token.attrSet("id", re.sub(r"[^\w -]", "", following.content.lower()).replace(" ", "-"))
    body = Markup(markdown.renderer.render(tokens, markdown.options, {}))
    return render("runbook.html", name=name.removesuffix(".md"), body=body)
