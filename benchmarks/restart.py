"""How soon, and in how much memory, the index is ready on a million studies."""

import subprocess
import time
from pathlib import Path

import psutil

from benchmarks.archives import large_archive
from benchmarks.running import CASEKIN, System, free_port
from benchmarks.timing import verdict


def peak_gb(process: psutil.Process) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1e6


def main() -> None:
    environment = System(large_archive(1_000_000), index_port=free_port()).environment
    start = time.perf_counter()
    with subprocess.Popen(
        [CASEKIN, "serve", "index"], env=environment, stdout=subprocess.PIPE
    ) as index:
        assert b"ready" in index.stdout.readline()
        verdict("seconds until ready", time.perf_counter() - start, at_most=30)
        verdict("peak GB", peak_gb(psutil.Process(index.pid).children()[0]), at_most=3)
        index.terminate()


if __name__ == "__main__":
    main()
