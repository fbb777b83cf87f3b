"""The real study from storescu: Casekin and Orthanc, both durable, and storescp as the limit."""

import itertools
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from benchmarks.data import CACHE, real_study, unpacked
from benchmarks.running import CASEKIN, System, eventually, free_port, server
from benchmarks.servers import orthanc_server
from benchmarks.timing import timed, verdict

ROUNDS = 5
QUEUES = {"CASEKIN_QUEUES": "pacs"}  # It files, and analyses nothing, as Orthanc does not either.


@contextmanager
def casekin(folder: Path, port: int):
    environment = System(folder, dicom_port=port).environment
    worker = subprocess.Popen([CASEKIN, "serve", "worker"], env=environment | QUEUES, stdout=-1)
    with worker, server([CASEKIN, "serve", "receiver"], port, env=environment):
        try:
            worker.stdout.readline()
            yield lambda: not any((folder / "archive/inbox").glob("*.spool"))
        finally:
            worker.terminate()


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


def send(files: list[Path], port: int, associations: int, nodelay: bool) -> None:
    command = ["/usr/bin/storescu", "127.0.0.1", str(port)]
    environment = os.environ | {"TCP_NODELAY": str(int(nodelay))}
    senders = [
        subprocess.Popen([*command, *files[i::associations]], env=environment)
        for i in range(associations)
    ]
    assert not any(sender.wait() for sender in senders)


def rates(receiver, associations: int, nodelay: bool) -> tuple[float, float]:
    """Images a second until the last is acknowledged, and until it is in the database.

    Each receiver has taken another study before, as one in service has.
    """
    files, port = real_study(), free_port()
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, receiver(Path(folder), port) as is_filed:
        send(sorted(unpacked("petct/ct-lungdx-a0002").rglob("*.dcm")), port, 8, nodelay=True)
        eventually(is_filed)
        os.sync()
        acknowledged, _ = timed(lambda: send(files, port, associations, nodelay))
        filed = acknowledged + timed(lambda: eventually(is_filed, pause=0.005))[0]
    return len(files) / acknowledged, len(files) / filed


def main() -> None:
    for associations, nodelay in itertools.product((1, 4), (True, False)):
        rounds = [
            [rates(receiver, associations, nodelay) for receiver in (casekin, orthanc, storescp)]
            for _ in range(ROUNDS if nodelay else 1)
        ]
        (ours, filed), (theirs, _), (limit, _) = np.median(rounds, axis=0)
        print(
            f"{associations} association(s), TCP_NODELAY {'on' if nodelay else 'off'}, images a "
            "second: "
            f"Casekin {ours:.0f} ({filed:.0f} until filed), Orthanc {theirs:.0f}, storescp "
            f"{limit:.0f}"
        )
        verdict("acknowledged, against Orthanc", ours / theirs, at_least=2)
        verdict("filed, against Orthanc", filed / theirs, at_least=1.5)


if __name__ == "__main__":
    main()
