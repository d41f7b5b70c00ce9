"""`specwatch check` on saved files, as people really save them."""

import csv
import gzip
import json

import pytest
from click.testing import CliRunner

from specwatch.cli import main
from specwatch.model.report_file import load_report
from specwatch.simulator import Profile
from specwatch_probes.errors import InputError
from tests.support import logs
from tests.support.command import Checked, specwatch
from tests.support.inspecting import inspect
from tests.support.pages import AS_SAVED, PREFIXED, page, recording

FIRST = page()
SECOND = page(drafts=2000, by_position=(900, 620, 400), queries=200_000, hits=80_000)


def run(*arguments):
    return CliRunner().invoke(main, ["check", *map(str, arguments)], catch_exceptions=False)


def check(*arguments):
    done = run(*arguments, "--json")
    assert done.stdout, done.stderr
    return Checked(json.loads(done.stdout), done.exit_code)


@pytest.fixture
def saved(tmp_path):
    def save(content, name=None):
        path = tmp_path / (name or f"file-{len(list(tmp_path.iterdir()))}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.mark.parametrize(
    "way", [*AS_SAVED.values(), PREFIXED, lambda text: text[:-5]], ids=[*AS_SAVED, "prefix", "cut"]
)
def test_one_page_gives_the_totals_and_several_give_the_difference(saved, way):
    one = check("--metrics", saved(way(FIRST)))
    assert (one.status, one.measured["accept_length"], one.measured["hit_rate"]) == (0, 2.8, 0.64)

    for arguments in (
        ["--metrics", saved(way(FIRST)), "--metrics", saved(way(SECOND))],
        ["--metrics", saved(way(recording(FIRST, SECOND)))],
        ["--metrics", saved(way(FIRST + SECOND))],
    ):
        several = check(*arguments)
        assert (several.measured["accept_length"], several.measured["hit_rate"]) == (1.12, 0.16)
        assert (several.status, several.trouble) == (1, {"accept-collapse": "regressed"})


def test_a_recording_cut_anywhere_in_its_last_page_is_never_misread(saved):
    whole = recording(
        FIRST, SECOND, page(drafts=3000, by_position=(1000, 640, 400), queries=300_000, hits=96_000)
    )
    for end in range(len(recording(FIRST, SECOND)), len(whole), 7):
        measured = check("--metrics", saved(whole[:end], "cut")).measured
        assert (measured["accept_length"], measured["hit_rate"]) == (1.12, 0.16)


def test_a_page_cut_between_two_counters_of_a_ratio_gives_null_and_not_zero(saved):
    found = check("--metrics", saved(FIRST[: FIRST.index("vllm:spec_decode_num_accepted_tokens_total{")]))

    assert (found.measured["accept_length"], found.status) == (None, 2)


@pytest.mark.parametrize("started", [1e9, 2e9], ids=["counters fell", "start time moved"])
def test_a_restart_in_a_recording_adds_and_never_subtracts(saved, started):
    restarted = page(drafts=1000, by_position=(880, 0, 0), queries=100_000, hits=0, started=started)

    measured = check("--metrics", saved(recording(FIRST, SECOND, restarted))).measured

    assert (measured["accept_length"], measured["hit_rate"]) == (1.5, 0.08)


def test_a_drafter_that_latched_late_in_a_recording(saved):
    good = [page(drafts=1000 * n, by_position=(800 * n, 600 * n, 400 * n)) for n in range(60)]
    dead = [page(drafts=1000 * n, by_position=(47_200 + n, 35_400, 23_600)) for n in range(60, 75)]

    found = check("--metrics", saved(recording(*good, *dead, seconds_apart=60)))

    assert found.measured["accept_length"] > 2
    assert found.trouble == {"accept-collapse": "regressed"}


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--metrics", "", "no vLLM engine series"),
        ("--metrics", gzip.compress(FIRST.encode(), mtime=0), "no vLLM engine series"),
        ("--metrics", FIRST.encode("utf-16"), "UTF-8"),
        ("--metrics", "x" * (2 << 20), "over 1 MiB"),
        ("--metrics", page(engines=1025), "more than 1024 engines"),
        ("--metrics", page(by_position=[1] * 300), "more than 256 draft positions"),
        ("--metrics", page(hits=-1), "gives -1.0"),
        ("--metrics", page(model="m" * 20_000), "labels"),
        ("--log", "Dear diary\n", "no line of vLLM's"),
        ("--baseline", "[1, 2]", "not a specwatch report"),
        ("--baseline", '{"schema": 2}', "newer specwatch"),
        ("--baseline", '{"schema": 1, "server": {}, "measured": {"hit_rate": "lots"}}', "measured.hit_rate"),
        ("--baseline", '{"schema": 1, "server": {"mod', "not whole JSON"),
        ("--baseline", "[" * 100_000, "not whole JSON"),
        ("--baseline", " " * (5 << 20), "over 4 MiB"),
        ("--prompts", '{"promt": "x"}', "line 1 of the prompts file"),
        ("--prompts", "# Only a comment\n", "holds no prompt"),
        ("--prompts", "x\n" * 33, "more than 32"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_file_that_cannot_be_used_is_refused_with_its_cause(saved, option, content, cause):
    other = [] if option in ("--metrics", "--log") else ["--metrics", saved(FIRST)]

    done = run(option, saved(content), *other)

    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_log_that_states_a_blow_up(saved):
    blown = logs.start(groups=(384, 384, 1152), block=384, lcm=1152)

    found = check("--log", saved(logs.as_bytes(blown)))

    assert found.trouble == {"block-blowup": "regressed"}
    assert (found.measured["scheduler_block_size"], found.measured["hit_alignment"]) == (1152, None)


def test_a_log_of_a_dead_drafter_gives_the_spread_of_its_windows(saved):
    windows = [*logs.window(200, (10, 0, 0)), *logs.window(200, (30, 10, 0))]

    collapse = check("--log", saved(logs.as_bytes([*logs.start(), *windows])))["accept-collapse"]

    assert collapse["state"] == "regressed"
    assert collapse["evidence"]["logged_windows"] == {"count": 2, "lowest": 1.05, "highest": 1.2, "last": 1.2}


def test_escape_codes_in_a_model_name_stay_text(saved):
    assert "\x1b" not in run("--metrics", saved(page(model="a\x1b]0;owned\x07b"))).stdout


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("baseline") / "before.json"
    inspect(Profile(), save=path)
    return path


@pytest.mark.parametrize("way", AS_SAVED.values(), ids=AS_SAVED)
def test_a_baseline_as_people_save_it(saved, baseline, way):
    assert load_report(saved(way(baseline.read_text()))) == load_report(baseline)


def test_a_baseline_that_is_cut_short_is_refused(saved, baseline):
    lines = baseline.read_text().splitlines(keepends=True)
    for end in (*range(1, len(lines), 97), len(lines) - 1):
        with pytest.raises(InputError):
            load_report(saved("".join(lines[:end]), "cut"))


def test_a_terminal_that_cannot_show_the_bars(saved, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")

    done = specwatch("check", "--metrics", saved(FIRST), encoding="latin-1")

    assert (done.returncode, done.stderr) == (0, "")


def test_every_public_sample_gives_its_listed_values(samples):
    with (samples / "index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t", quoting=csv.QUOTE_NONE))
    options = {"logs": "--log", "metrics": "--metrics"}
    checked = 0
    for row in rows:
        if (option := options.get(row["file"].partition("/")[0])) is None:
            continue
        expected, found = json.loads(row["expected"]), check(option, samples / row["file"])
        measured, server = found.measured, found.report["server"]
        actual = {
            **{key: server[key] for key in ("k", "method", "prefix_caching")},
            **{key: measured[key] for key in ("accept_length", "drafts", "hit_rate")},
            "last_hit_rate": measured["hit_rate"],
            "per_position": measured["position_rates"],
            "block_size": measured["reported_block_size"],
            "crash": found["crash"]["evidence"].get("signature"),
        }
        for key in actual.keys() & expected.keys():
            assert actual[key] == pytest.approx(expected[key], abs=0.001), (row["file"], key)
        faults = {"crash": expected.get("crash"), "accept-collapse": row["note"].startswith("Broken")}
        assert found.trouble == {name: "regressed" for name, listed in faults.items() if listed}, row["file"]
        checked += 1
    assert checked >= 16
