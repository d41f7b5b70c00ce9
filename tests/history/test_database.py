"""History through faults of our own: kills, full and locked disks, and files that it must not touch."""

import asyncio
import json
import random
import resource
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from specwatch.history import database as database_module
from specwatch.history.database import FILE_NAME, Database
from specwatch.history.schema import ADDED_IN_FORMAT_2, MOST_ROWS
from specwatch.history.server_history import ServerHistory, stored_servers
from specwatch.simulator import Profile, Simulator, Steady, WeakDrafter
from tests.support.command import COMMAND, running, specwatch
from tests.support.histories import write_history
from tests.support.inspecting import EPOCH, FAST, watching
from tests.support.processes import wait_until
from tests.support.simulated import serving

# Those whose rows never change, and that format 1 has too.
GROWING_TABLES = MOST_ROWS.keys() - ADDED_IN_FORMAT_2.keys()
DEAD = replace(FAST, faults=(WeakDrafter(1.47),))


def quick_config(folder):
    budgets = {
        "scrape_seconds": 0.05,
        "start_jitter_seconds": 0,
        "rounds_per_hour": 100,
        "total_share": 1,
        "fixed_gap_seconds": 0,
    }
    (folder / "config.yaml").write_text(json.dumps({"budgets": budgets}))
    return "--config", folder / "config.yaml"


def rows(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in GROWING_TABLES}


def test_each_table_is_bounded_and_keeps_its_newest_rows(tmp_path):
    database = Database(tmp_path)
    database.add("starts", "other", 0, None, "m", "v", 4)
    for number in range(3 * MOST_ROWS["starts"]):
        database.add("starts", "vllm", number, None, "m", "v", 4)
        database.commit()
    database.close()

    other, *kept = rows(tmp_path)["starts"]
    assert other[0] == "other"
    assert MOST_ROWS["starts"] <= len(kept) <= 1.1 * MOST_ROWS["starts"]
    assert kept[-1][1] == number


def test_format_1_opens_whole(tmp_path):
    """The dump was written by the first release of this format, and is never regenerated."""
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        connection.executescript((Path(__file__).parent / "format-1.sql").read_text())
    before = rows(tmp_path)

    database = Database(tmp_path)
    database.commit_or_fail()
    (history,) = stored_servers(database)
    (baseline,) = history.baselines()
    database.close()

    assert all(before.values()) and rows(tmp_path) == before
    assert baseline.report.probes.rounds[0]["prose"].drafting.steps > 0
    assert "Self-made" in specwatch("baseline", "--data-dir", tmp_path).stdout
    assert (
        "accept-collapse"
        in specwatch(
            "report",
            "--data-dir",
            tmp_path,
            "--format",
            "markdown",
            "--since",
            "2020-01-01",
            "--until",
            "2030-01-01",
        ).stdout
    )


def newer(folder):
    with closing(sqlite3.connect(folder / FILE_NAME)) as connection:
        connection.executescript("CREATE TABLE future (x); PRAGMA user_version = 99;")


def not_a_database(folder):
    (folder / FILE_NAME).write_text("precious notes " * 100)


@pytest.mark.parametrize(("spoil", "cause"), [(newer, "newer specwatch"), (not_a_database, "not a database")])
@pytest.mark.slow
def test_a_file_that_is_not_ours_to_write_is_left_alone(tmp_path, spoil, cause):
    spoil(tmp_path)
    before = (tmp_path / FILE_NAME).read_bytes()

    with (
        serving(Simulator(DEAD)) as url,
        running("serve", url, "--data-dir", tmp_path, *quick_config(tmp_path)) as sidecar,
    ):
        wait_until(lambda: sidecar.trouble() == {"accept-collapse": "regressed"})
        assert sidecar.value("specwatch_history_writable") == 0
        assert cause in sidecar.http.get("/api/status").json()["history_problem"]
        assert sidecar.http.get("/").status_code == 200

    assert (tmp_path / FILE_NAME).read_bytes() == before
    assert cause in specwatch("baseline", "--data-dir", tmp_path).stderr


def test_a_data_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with (
        serving(Simulator(DEAD)) as url,
        running("serve", url, "--data-dir", tmp_path / "file/data", *quick_config(tmp_path)) as sidecar,
    ):
        wait_until(lambda: sidecar.trouble() == {"accept-collapse": "regressed"})
        assert sidecar.value("specwatch_history_writable") == 0


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
@pytest.mark.slow
def test_a_full_disk_loses_nothing_once_there_is_room_again(tmp_path):
    simulator = Simulator(FAST)
    with (
        serving(simulator) as url,
        running("serve", url, "--data-dir", tmp_path, *quick_config(tmp_path)) as sidecar,
    ):
        wait_until(lambda: not sidecar.trouble())
        # Every write to a file now fails, as on a disk that is full or has turned read-only.
        limits = resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        simulator.restart(DEAD)
        wait_until(lambda: sidecar.states()["accept-collapse"] == "regressed")
        assert sidecar.value("specwatch_history_writable") == 0

        resource.prlimit(sidecar.process.pid, resource.RLIMIT_FSIZE, limits)
        wait_until(lambda: sidecar.value("specwatch_history_writable") == 1)

    states = [row[3] for row in rows(tmp_path)["verdicts"] if row[2] == "accept-collapse"]
    assert "ok" in states and states[-1] == "regressed"


async def test_a_locked_database_delays_writes_and_not_monitoring(tmp_path, monkeypatch):
    simulator = Simulator(Profile(traffic=Steady()))
    async with watching(simulator, tmp_path) as watched:
        await asyncio.sleep(300)
        with closing(sqlite3.connect(tmp_path / FILE_NAME)) as other:
            other.execute("BEGIN EXCLUSIVE")
            simulator.set_faults(WeakDrafter(1.47))
            await watched.until("accept-collapse", "regressed", within=30)
            assert "locked" in watched.monitor.recorder.history.database.problem

        monkeypatch.setattr(database_module.time, "monotonic", lambda: float("inf"))
        await asyncio.sleep(70)
        assert watched.ever("regressed") == {"accept-collapse"}


@pytest.mark.parametrize("jump", [-86_400 * 400, 86_400 * 400])
async def test_a_jump_of_the_clock_raises_no_alarm_and_erases_nothing(tmp_path, jump):
    clock, offset = asyncio.get_running_loop().time, 0
    async with watching(
        Simulator(Profile(traffic=Steady())), tmp_path, wall_clock=lambda: EPOCH + clock() + offset
    ) as watched:
        await asyncio.sleep(900)
        before, offset = rows(tmp_path), jump
        await asyncio.sleep(3600)

        assert watched.ever("regressed", "suspected") == set()
        assert watched.monitor.inspection.observer.meter.restarts == 0
    after = rows(tmp_path)
    assert all(after[table][: len(kept)] == kept for table, kept in before.items())
    assert len(after["windows"]) >= len(before["windows"]) + 55


@pytest.mark.slow
@pytest.mark.parametrize("kills", [20, pytest.param(200, marks=pytest.mark.exhaustive)])
def test_kills_lose_nothing_that_was_committed(tmp_path, kills):
    chance = random.Random(1)
    simulator = Simulator(replace(FAST, traffic=Steady()))
    with serving(simulator) as url:
        arguments = [url, "--data-dir", tmp_path, *quick_config(tmp_path)]
        with running("serve", *arguments) as sidecar:
            wait_until(lambda: sidecar.value("specwatch_baseline_self_made"))
        kept = rows(tmp_path)
        watcher = Database(tmp_path)
        for _ in range(kills):
            with subprocess.Popen(
                [*COMMAND, "serve", *map(str, arguments), "--port", "0"], stderr=subprocess.DEVNULL
            ) as process:
                # The kill falls among its writes, however slowly it starts.
                wait_until(lambda kept=kept: len(watcher.read("SELECT at FROM probes")) > len(kept["probes"]))
                time.sleep(chance.uniform(0, 0.1))
                seen = watcher.read("SELECT * FROM probes")
                process.kill()
            now = rows(tmp_path)
            assert now["probes"][: len(seen)] == seen
            assert all(now[table][: len(kept[table])] == kept[table] for table in kept)
            kept = now

    assert len(kept["baselines"]) == 1
    assert len(kept["probes"]) > kills


def test_erasing_a_server_leaves_no_row_of_it_and_all_of_the_others(tmp_path):
    for name in ("gone", "kept"):
        write_history(tmp_path, 0.02, server=name)
    database = Database(tmp_path)

    def counts(name):
        query = "SELECT count(*) FROM {} WHERE server = ?"
        return [database.read(query.format(table), name)[0][0] for table in (*MOST_ROWS, "state")]

    before = counts("kept")
    ServerHistory(database, "gone").erase()
    database.close()
    assert any(before) and counts("kept") == before and not any(counts("gone"))
