"""Grafana's own data library in Chromium: what a panel would show, given Prometheus's answers."""

from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.programs import output_of, program

SCHEMA = Path(__file__).parent / "schema"


class Library:
    def __init__(self, page, boards, answer):
        self._page, self._boards, self._answer = page, boards, answer

    def colour(self, name):
        return self._page.evaluate("name => colourOf(name)", name)

    def show(self, board, title, at, order=list):
        """For each tile, column or line, in the order shown: the text and the colour of its values."""
        (panel,) = (
            each for each in self._boards[board]["panels"] if each["title"] == title and "targets" in each
        )
        answers = [list(order(self._answer(target, at))) for target in panel["targets"]]
        shown = self._page.evaluate("([panel, answers]) => show(panel, answers)", [panel, answers])
        return {each["name"]: each["cells"] for each in shown}


@contextmanager
def grafana_library(boards, answer):
    bundler = SCHEMA / "node_modules/.bin/esbuild"
    assert bundler.exists(), "run: npm install --prefix tests/dashboards/schema"
    script = output_of(bundler, SCHEMA / "panel.js", "--bundle")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "chromium-browser"))
        page = browser.new_page(locale="en-US")
        page.add_script_tag(content=script)
        yield Library(page, boards, answer)
