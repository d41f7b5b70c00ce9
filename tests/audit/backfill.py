"""A real Prometheus on loopback that holds made-up series, or scrapes given targets."""

import subprocess
from collections import defaultdict
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import yaml

from tests.support.processes import free_port, wait_until
from tests.support.programs import output_of, program

# promtool reads its whole input again for each block, so each block gets a file of its own.
BLOCK_HOURS = 54


def _quoted(value):
    return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'


def backfill(folder, series):
    blocks = defaultdict(list)
    for name, labels, times, values in series:
        head = name + "{" + ",".join(f"{key}={_quoted(value)}" for key, value in labels.items()) + "}"
        numbers = times // (BLOCK_HOURS * 3600)
        for block in np.unique(numbers):
            blocks[block].append((head, times[numbers == block], values[numbers == block]))
    text = folder / "series.txt"
    for parts in blocks.values():
        with text.open("w") as file:
            for head, times, values in parts:
                points = zip(values.astype(int).tolist(), times.astype(int).tolist(), strict=True)
                file.write("".join(f"{head} {value} {at}\n" for value, at in points))
            file.write("# EOF\n")
        command = ["tsdb", "create-blocks-from", "openmetrics", f"--max-block-duration={BLOCK_HOURS}h", "-q"]
        output_of(program("promtool"), *command, text, folder / "data")
        text.unlink()


@contextmanager
def prometheus(folder, *flags, scrape_configs=(), base="http://127.0.0.1:{}"):
    config = folder / "prometheus.yml"
    config.write_text(
        yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": list(scrape_configs)})
    )
    port, log = free_port(), folder / "prometheus.log"
    command = [
        program("prometheus"),
        f"--config.file={config}",
        f"--web.listen-address=127.0.0.1:{port}",
        f"--storage.tsdb.path={folder}/data",
        "--storage.tsdb.retention.time=1y",
        "--storage.tsdb.max-block-duration=2h",
        *flags,
    ]
    url = base.format(port)

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/-/ready", trust_env=False, verify=False).is_success

    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as process:
        try:
            wait_until(is_ready, explain=log.read_text)
            yield url
        finally:
            process.kill()
