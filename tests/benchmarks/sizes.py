"""How much each benchmark runs. Only the full size can meet a target that names a size."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass


@dataclass(frozen=True)
class Sizes:
    jobs: int = os.cpu_count() or 1
    # Healthy server-days on the held-out seeds. The tuning seeds get a quarter as many.
    days: int = 1000
    days_per_server: int = 5
    # For each latency row on each set of seeds, and for each fault of the field.
    runs: int = 100
    runs_per_fault: int = 10
    hours_over_http: int = 24
    throughput_servers: int = 10
    layouts: int = 200
    repeats: int = 9
    log_megabytes: int = 1000
    fleet: int = 50
    # `serve` is watched for this long once its first round, at this step time, is over.
    watch_seconds: int = 400
    step_seconds: float = 0.02
    soak_seconds: int = 1200
    audited_pods: int = 1000

    def map(self, function, items):
        if self.jobs == 1:
            return [function(item) for item in items]
        with ProcessPoolExecutor(self.jobs) as pool:
            return list(pool.map(function, items))


FULL = Sizes()
QUICK = Sizes(
    days=4,
    days_per_server=1,
    runs=4,
    runs_per_fault=1,
    hours_over_http=2,
    throughput_servers=2,
    layouts=50,
    repeats=1,
    log_megabytes=50,
    fleet=5,
    watch_seconds=15,
    step_seconds=0.001,
    soak_seconds=20,
    audited_pods=50,
)
