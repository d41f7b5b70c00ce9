"""The time and memory of the commands that run once."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.benchmarks.mock_servers import mock_servers
from tests.benchmarks.pages import BUSY, write_recording
from tests.benchmarks.peers import peer
from tests.benchmarks.processes import SPECWATCH, Command, measure
from tests.benchmarks.table import Table
from tests.lab.models import MODELS
from tests.layout.planner import write_config
from tests.support import logs

REQUEST_HANDLER = ("vllm/entrypoints/serving.py", "create_completion", "prompts = await render(request)")
# A larger recording may take this much more memory, and still count as taking the same.
SAME_MEMORY = 1.05


def _method(sizes):
    return f"Wall time, CPU time and peak memory of the whole process: medians of {sizes.repeats} runs."


def _check(*arguments):
    words = (SPECWATCH, "check", *arguments, "--json")
    return Command(words, lambda output: json.loads(output)["measured"]["accept_length"] > 1)


def doctor_read_the_page(output):
    return json.loads(output)["metrics"]["num_requests_running"]["value"] > 0


def _cache_lint(recording):
    words = (peer("fbc-cache-lint"), "report", recording, "--json")
    return Command(words, lambda output: json.loads(output)["source"] == "vllm")


def check(sizes):
    table = Table("`check` without probes", f"{_method(sizes)} Each tool takes turns with its peer.")
    with tempfile.TemporaryDirectory() as folder:
        for engines in (1, 16):
            profile = replace(BUSY, engines=engines)
            page = write_recording(Path(folder, "page"), 1, profile).read_bytes()
            with mock_servers(profile, page=page) as [server]:
                doctor = (peer("vllm-doctor"), "diagnose", f"{server.url}/metrics", "-o", "json", "--verbose")
                both = measure(
                    sizes.repeats, _check(server.url, "--no-probes"), Command(doctor, doctor_read_the_page)
                )
            _compare(table, f"`check URL`, {len(page) // 1000:,} KB", "vllm-doctor", *both, 2.5, 0.6)

        one, short, long = (write_recording(Path(folder, str(count)), count) for count in (1, 240, 2400))
        ours, theirs, ours_long = measure(
            sizes.repeats, _check("--metrics", short), _cache_lint(short), _check("--metrics", long)
        )
        _compare(table, "`check --metrics`, 240 scrapes", "fbc-cache-lint", ours, theirs, 4, 1 / 3)
        table.add(
            "`check --metrics`, 2,400 scrapes",
            str(ours_long),
            target=f"The same memory, within {SAME_MEMORY - 1:.0%}",
            met=ours_long.megabytes <= ours.megabytes * SAME_MEMORY,
        )
        ours, theirs = measure(sizes.repeats, _check("--metrics", one), _cache_lint(one))
        table.add(
            "`check --metrics`, one page", str(ours), f"fbc-cache-lint: {theirs}", "As close as imports allow"
        )
    return table


def _compare(table, what, name, ours, theirs, least_speed, most_memory):
    speed, memory = theirs.seconds / ours.seconds, ours.megabytes / theirs.megabytes
    figure, target = f"{speed:.2f} times faster: {ours}", f"{least_speed} times faster"
    table.add(what, figure, f"{name}: {theirs}", target, speed >= least_speed)
    table.add(
        f"{what}: memory", f"{memory:.2f} of the peer's", "", f"{most_memory:.2g}", memory <= most_memory
    )


def _as_docker_stores(lines):
    records = (
        {"log": f"{line}\n", "stream": "stdout", "time": "2026-03-04T05:06:07.123456789Z"} for line in lines
    )
    return logs.as_bytes(json.dumps(record, separators=(",", ":")) for record in records)


def log(sizes):
    table = Table("A large log", f"{_method(sizes)} The log ends in a crash, which must be named.")
    ten_seconds = logs.access() * 20 + logs.throughput() + logs.window()
    refused = logs.traceback("ValueError: the prompt is too long", *[REQUEST_HANDLER] * 4)
    with_errors = ten_seconds * 5 + logs.logged(
        *refused, level="ERROR", process=logs.API, module="serving.py"
    )

    def named_the_crash(output):
        crash = next(each for each in json.loads(output)["checks"] if each["id"] == "crash")
        return crash["evidence"]["signature"] == "out-of-memory"

    for kind, stored, lines in (
        ("plain text", logs.as_bytes, ten_seconds),
        ("Docker's json-file", _as_docker_stores, ten_seconds),
        ("a traceback for 1% of requests", logs.as_bytes, with_errors),
    ):
        with tempfile.NamedTemporaryFile() as file:
            file.write(stored(logs.start()))
            chunk = stored(lines * 100)
            while file.tell() < sizes.log_megabytes * 1e6:
                file.write(chunk)
            file.write(stored(logs.crash("out-of-memory")))
            file.flush()
            megabytes = file.tell() / 1e6
            command = Command((SPECWATCH, "check", "--log", file.name, "--json"), named_the_crash)
            [used] = measure(sizes.repeats, command)
        speed = megabytes / used.seconds
        what = f"`check --log`, {megabytes:,.0f} MB, {kind}"
        table.add(what, f"{speed:.0f} MB/s: {used}", target="100 MB/s", met=speed >= 100)
    return table


def plan(sizes):
    table = Table("`plan`", _method(sizes))
    with tempfile.TemporaryDirectory() as folder:
        target = write_config(Path(folder), MODELS["hybrid-wide"])
        drafter = write_config(Path(folder), MODELS["drafter-window"], "drafter.json")
        words = (SPECWATCH, "plan", target, "--drafter", drafter, "--num-speculative-tokens", 3)
        as_text, as_json = measure(
            sizes.repeats,
            Command(words, lambda output: "block" in output),
            Command((*words, "--json"), lambda output: json.loads(output)["hit_alignment"] > 0),
        )
    for form, used in (("text", as_text), ("JSON", as_json)):
        table.add(f"A hybrid with a drafter, as {form}", str(used), target="0.5 s", met=used.seconds <= 0.5)
    return table
