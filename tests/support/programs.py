"""Real Prometheus and Alertmanager on loopback, run from the files that the project ships."""

import json
import shutil
import subprocess
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import httpx
import yaml

from tests.support.processes import free_port, listening, wait_until

ROOT = Path(__file__).resolve().parents[2]
SHIPPED = ROOT / "dashboards"


def program(*names):
    """The path of a program that goes by one of these names. A missing one fails the test."""
    found = next(filter(None, map(shutil.which, names)), None)
    assert found, f"{' or '.join(names)} is not on PATH"
    return found


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def read_yaml(path):
    return yaml.safe_load(path.read_text())


@contextmanager
def answering(respond):
    """Yields the port of a server that hands each request's body to `respond`, and sends what it returns."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            answer = respond(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(answer or b"")

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


class Monitoring:
    """Asks Prometheus, and holds what Alertmanager has sent."""

    def __init__(self, prometheus, notifications):
        self._prometheus = prometheus
        # Alertmanager's webhook bodies, oldest first.
        self.notifications = notifications
        self._returned = set()

    def alerts(self, status):
        """Every alert that the webhook was sent with this status, `firing` or `resolved`."""
        return [alert for sent in self.notifications for alert in sent["alerts"] if alert["status"] == status]

    def wait_for(self, alertname, status, seconds=120):
        """The alert as the webhook got it. Waiting again needs another episode of it, or another server."""

        def episode(alert):
            return status, alert["fingerprint"], alert["startsAt"]

        def find():
            named = (alert for alert in self.alerts(status) if alert["labels"]["alertname"] == alertname)
            return next((alert for alert in named if episode(alert) not in self._returned), None)

        def explain():
            states = [series["metric"] for series in self.query("ALERTS or specwatch_check_state == 1")]
            return f"{alertname} was not {status} in {seconds} s. Prometheus has: {states}"

        alert = wait_until(find, seconds, explain)
        self._returned.add(episode(alert))
        return alert

    def api(self, path, **parameters):
        answer = self._prometheus.get(f"/api/v1/{path}", params=parameters).json()
        assert answer["status"] == "success", f"{parameters}: {answer}"
        return answer["data"]

    def query(self, expr):
        return self.api("query", query=expr)["result"]


@contextmanager
def monitoring(*specwatch_ports):
    """Prometheus scrapes specwatch on these ports, and Alertmanager tells a recording webhook.

    Only addresses and waiting times differ from the shipped files: a minute of `for` lasts two seconds.
    """
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        notifications = []
        webhook = stack.enter_context(answering(lambda body: notifications.append(json.loads(body))))
        alertmanager = stack.enter_context(_alertmanager(folder, f"http://127.0.0.1:{webhook}"))
        prometheus = stack.enter_context(_prometheus(folder, specwatch_ports, alertmanager))
        client = stack.enter_context(httpx.Client(base_url=prometheus, trust_env=False, timeout=30))
        yield Monitoring(client, notifications)


def _alertmanager(folder, webhook):
    config = read_yaml(SHIPPED / "alertmanager/alertmanager.yml")
    config["route"].update(group_wait="2s", group_interval="1s")
    for receiver in config["receivers"]:
        receiver["webhook_configs"] = [{"url": webhook}]
    executable = program("prometheus-alertmanager", "alertmanager")
    flags = [f"--storage.path={folder}/silences", "--cluster.listen-address="]
    return _configured(executable, folder / "alertmanager.yml", config, flags)


def _prometheus(folder, specwatch_ports, alertmanager):
    config = read_yaml(SHIPPED / "prometheus/prometheus.yml")
    config["global"].update(scrape_interval="1s", evaluation_interval="1s")
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [
        f"127.0.0.1:{port}" for port in specwatch_ports
    ]
    config["alerting"]["alertmanagers"][0]["static_configs"][0]["targets"] = [
        alertmanager.removeprefix("http://")
    ]
    for name in config["rule_files"]:
        rules = read_yaml(SHIPPED / "prometheus" / name)
        for group in rules["groups"]:
            group["interval"] = "1s"
            for rule in group["rules"]:
                if "for" in rule:
                    rule["for"] = f"{2 * int(rule['for'].removesuffix('m'))}s"
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(yaml.safe_dump(rules))
    # An alert that fires before Prometheus has found Alertmanager would otherwise wait a minute.
    flags = [f"--storage.tsdb.path={folder}/series", "--rules.alert.resend-delay=10s"]
    return _configured(program("prometheus"), folder / "prometheus.yml", config, flags)


@contextmanager
def _configured(executable, config_file, config, flags):
    config_file.write_text(yaml.safe_dump(config))
    port = free_port()
    command = [executable, f"--config.file={config_file}", f"--web.listen-address=127.0.0.1:{port}", *flags]
    log = config_file.with_suffix(".log")
    with log.open("w") as output, listening(command, port, log.read_text, stdout=output, stderr=output):
        yield f"http://127.0.0.1:{port}"
