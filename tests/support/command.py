"""Runs the `specwatch` command as a user does, in a process of its own."""

import json
import subprocess
import sys
from contextlib import closing, contextmanager

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import free_port, listening

COMMAND = (sys.executable, "-m", "specwatch")


def specwatch(*arguments, stdin=None, timeout=600, command=COMMAND, **options):
    return subprocess.run(
        [*command, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        **options,
    )


class Checked:
    """A report's JSON, with the questions that tests ask of it."""

    def __init__(self, report, status=None):
        self.report, self.status = report, status
        self.measured, self.cost, self.comparison = report["measured"], report["cost"], report["comparison"]
        self.checks = {check["id"]: check for check in report["checks"]}

    def __getitem__(self, check_id):
        return self.checks[check_id]

    def __repr__(self):
        return "\n".join(f"{each['id']}: {each['state']}: {each['summary']}" for each in self.checks.values())

    @property
    def trouble(self):
        """The state of each check that is neither ok nor skipped."""
        return {
            name: each["state"]
            for name, each in self.checks.items()
            if each["state"] not in ("ok", "skipped")
        }


def check(*arguments, **options):
    done = specwatch("check", *arguments, "--json", **options)
    print(done.stderr)
    assert done.stdout and "Traceback" not in done.stderr, done.stderr
    return Checked(json.loads(done.stdout), done.returncode)


class Sidecar:
    def __init__(self, process, port):
        self.process, self.port, self.url = process, port, f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=30)

    def samples(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        everything = (sample for family in families for sample in family.samples)
        return [each for each in everything if each.name == name and labels.items() <= each.labels.items()]

    def value(self, name, **labels):
        found = self.samples(name, **labels)
        return sum(sample.value for sample in found) if found else None

    def report(self):
        return Checked(self.http.get("/api/status").json()["servers"][0]["report"])

    def states(self, **labels):
        samples = self.samples("specwatch_check_state", **labels)
        return {sample.labels["check"]: sample.labels["state"] for sample in samples if sample.value}

    def trouble(self, **labels):
        return {
            name: state for name, state in self.states(**labels).items() if state not in ("ok", "skipped")
        }


@contextmanager
def running(subcommand, *arguments, command=COMMAND, port=None, **options):
    """`serve` or `demo`, ready to answer."""
    port = port or free_port()
    words = [*command, subcommand, *map(str, arguments), "--port", str(port)]
    with listening(words, port, **options) as process, closing((sidecar := Sidecar(process, port)).http):
        yield sidecar
