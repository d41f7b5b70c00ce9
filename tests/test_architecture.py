"""The direction of imports, and that every check and metric has its page."""

import ast
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from specwatch.checks.registry import CHECK_IDS, CHECKS
from specwatch.cli import COMMANDS, main
from specwatch.engine.probes import PROBE_KINDS
from specwatch.model.settings import Budgets, Thresholds
from specwatch.serve.exporter import HELP, PREFIX

ROOT = Path(__file__).parent.parent

# A package may import only from the floors below its own.
FLOORS = (
    {"specwatch_probes"},
    {"model", "layout", "simulator"},
    {"checks", "plan"},
    {"engine", "history"},
    {"config", "render"},
    {"serve", "tune", "audit"},
    {"api"},
    {"cli", "__init__"},
    {"__main__"},
)
FLOOR_OF = {package: number for number, floor in enumerate(FLOORS) for package in floor}


def package_of(module):
    top, _, rest = module.partition(".")
    return rest.partition(".")[0] if top == "specwatch" else top if top in FLOOR_OF else None


def imports():
    """(importer, imported) for each import of our own code."""
    for source in (ROOT / "probes", ROOT / "service"):
        for path in source.rglob("*.py"):
            module = ".".join(path.relative_to(source).with_suffix("").parts)
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom | ast.Import):
                    stem = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                    yield from (
                        (module, stem + each.name) for each in node.names if package_of(stem + each.name)
                    )


def test_imports_point_one_way():
    between = {(package_of(user), package_of(used)) for user, used in imports()}

    assert {
        (user, used) for user, used in between if user != used and FLOOR_OF[user] <= FLOOR_OF[used]
    } == set()


def test_the_simulator_shares_no_code_with_what_it_tests():
    assert {package_of(used) for user, used in imports() if package_of(user) == "simulator"} == {"simulator"}


@pytest.mark.parametrize("command", ["check", "plan", "serve"])
def test_a_command_loads_only_what_it_uses(command):
    script = f"import sys, specwatch.cli.commands.{command}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()

    unwanted = {"pandas", "torch"} | (
        set() if command == "serve" else {"fastapi", "pydantic", "httpx", "sqlite3"}
    )
    assert f"specwatch.cli.commands.{command}" in loaded
    assert unwanted.isdisjoint(loaded)


@pytest.mark.parametrize("check_id", CHECK_IDS)
def test_a_check_is_one_module_one_test_file_and_one_runbook(check_id):
    name = check_id.replace("-", "_")
    headings = re.findall(r"^## (.*)", (ROOT / f"docs/checks/{check_id}.md").read_text(), re.MULTILINE)

    assert CHECKS[check_id].judge.__module__ == f"specwatch.checks.{name}"
    assert (ROOT / f"tests/checks/test_{name}.py").is_file()
    assert {"Meaning", "Impact", "Diagnosis", "Remedy", "Harmless causes"} <= set(headings)


def test_the_manual_names_every_metric_option_and_setting():
    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    # Most options of `plan` are vLLM's own.
    commands = [main.get_command(None, name) for name in COMMANDS if name != "plan"]
    options = [
        each.opts[0] for command in commands for each in command.params if each.opts[0].startswith("--")
    ]
    keys = [each.name for section in (Budgets, Thresholds) for each in fields(section)]

    names = [*(PREFIX + name for name in HELP), *options, *keys, *(f"`{kind}`" for kind in PROBE_KINDS)]
    assert [name for name in names if name not in manual] == []


def test_the_manuals_links_lead_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
    links = [
        (page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]

    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
