"""A real scheduler and two worker processes, on the loopback interface."""

import subprocess
import sys
from contextlib import contextmanager

from distributed import Client, LocalCluster


@contextmanager
def two_workers():
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=True, **options) as cluster:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--nthreads=1", "--no-nanny", "--no-dashboard"]
        command += ["--dashboard-address=127.0.0.1:0"]
        workers = [subprocess.Popen([*command, f"--name={number}"]) for number in range(2)]
        try:
            with Client(cluster, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=180)
            yield cluster, workers
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
