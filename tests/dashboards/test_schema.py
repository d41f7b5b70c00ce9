import json
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import ROOT, SHIPPED, program, read_yaml

SCHEMA = Path(__file__).parent / "schema"
BOARDS = sorted((SHIPPED / "grafana/dashboards").glob("*.json"))


def schema_errors(folder, texts):
    compiler = SCHEMA / "node_modules/typescript/bin/tsc"
    assert compiler.exists(), "run: npm install --prefix tests/dashboards/schema"
    source = folder / "boards.ts"
    literals = ",".join(texts)
    source.write_text(f'import type {{ Board }} from "{SCHEMA}/board";\nconst all: Board[] = [{literals}];')
    flags = ["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve", "--lib", "es2022"]
    done = subprocess.run([program("node"), compiler, *flags, source], capture_output=True, text=True)
    return done.stdout + done.stderr


@pytest.mark.programs
def test_the_dashboards_pass_grafanas_schema(tmp_path):
    assert schema_errors(tmp_path, [board.read_text() for board in BOARDS]) == ""


@pytest.mark.programs
def test_the_schema_refuses_mistakes(tmp_path):
    mistakes = {'"lineWidth"': '"lineGirth"', '"multi"': '"several"', '"gridPos"': '"gridPlace"'}
    text = BOARDS[-1].read_text()
    errors = schema_errors(tmp_path, [text.replace(*mistake) for mistake in mistakes.items()])
    assert [wrong for wrong in mistakes.values() if wrong not in errors] == []


def test_the_schema_is_that_of_the_pinned_grafana():
    version = json.loads((SCHEMA / "package.json").read_text())["devDependencies"]["@grafana/schema"]
    assert read_yaml(ROOT / "docker-compose.yml")["services"]["grafana"]["image"].endswith(f":{version}")
