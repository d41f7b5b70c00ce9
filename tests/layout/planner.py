"""Runs `specwatch plan` on configs given as dicts."""

import json
import shlex

from click.testing import CliRunner

from specwatch.cli import main


def run_plan(*words, stdin=None):
    return CliRunner().invoke(main, ["plan", *map(str, words)], input=stdin, catch_exceptions=False)


def write_config(folder, config, name="config.json"):
    path = folder / name
    path.write_text(json.dumps(config))
    return path


def plan_report(folder, target, flags="", drafter=None):
    words = [write_config(folder, target), "--json", *shlex.split(flags)]
    if drafter:
        words += ["--drafter", write_config(folder, drafter, "drafter.json")]
    result = run_plan(*words)
    assert result.exit_code in (0, 1), result.output
    report = json.loads(result.stdout)
    assert result.exit_code == (report["verdict"] != "sound")
    return report


def grid(report):
    return report["group_block_sizes"], report["scheduler_block_size"], report["hit_alignment"]


def block_and_padding(report):
    return report["attention_block_size"], report["mamba_padding_percent"]
