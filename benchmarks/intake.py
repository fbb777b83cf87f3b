"""The real study from storescu: Casekin and Orthanc, both durable, and storescp as the limit."""

import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.data import CACHE, real_study
from benchmarks.running import CASEKIN, System, eventually, free_port, server
from benchmarks.servers import orthanc_server
from benchmarks.timing import verdict

REPEATS = 2


@contextmanager
def casekin(folder: Path, port: int):
    environment = System(folder, dicom_port=port).environment
    with server([CASEKIN, "serve", "receiver"], port, env=environment):
        yield lambda: not any((folder / "archive/inbox").glob("*.spool"))


@contextmanager
def orthanc(folder: Path, port: int):
    with orthanc_server(folder, port):
        yield lambda: True


@contextmanager
def storescp(folder: Path, port: int):
    with server(
        ["/usr/bin/storescp", "--fork", "-od", folder, port],
        port,
        env=os.environ | {"TCP_NODELAY": "1"},
    ):
        yield lambda: True


def rates(receiver, associations: int, nodelay: bool) -> tuple[float, float]:
    """Images a second until the last is acknowledged, and until it is in the database."""
    files, port = real_study(), free_port()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, receiver(Path(folder), port) as is_filed:
        time.sleep(0.5)
        environment, start = os.environ | {"TCP_NODELAY": str(int(nodelay))}, time.perf_counter()
        senders = [
            subprocess.Popen(
                ["/usr/bin/storescu", "127.0.0.1", str(port), *files[i::associations]],
                env=environment,
            )
            for i in range(associations)
        ]
        assert not any(sender.wait() for sender in senders)
        acknowledged = time.perf_counter() - start
        eventually(is_filed)
        return len(files) / acknowledged, len(files) / (time.perf_counter() - start)


def main() -> None:
    for associations in (1, 4):
        for nodelay in (True, False):
            ours, filed = max(rates(casekin, associations, nodelay) for _ in range(REPEATS))
            theirs, limit = (
                max(rates(peer, associations, nodelay)[0] for _ in range(REPEATS if nodelay else 1))
                for peer in (orthanc, storescp)
            )
            print(
                f"{associations} association(s), TCP_NODELAY {'on' if nodelay else 'off'}, images "
                "a second: "
                f"Casekin {ours:.0f} ({filed:.0f} until filed), Orthanc {theirs:.0f}, storescp "
                f"{limit:.0f}"
            )
            verdict("against Orthanc", ours / theirs, at_least=2)


if __name__ == "__main__":
    main()
