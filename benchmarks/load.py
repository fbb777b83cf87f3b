"""The gateway under load, with sign-in and audit, and how analysis scales with workers.

python -m benchmarks.load [SECONDS]
"""

import json
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import urllib3

from benchmarks.archives import large_archive
from benchmarks.data import CACHE
from benchmarks.running import System, eventually
from benchmarks.timing import timed, verdict
from casekin.pacs.sending import DicomClient, Node
from casekin.phantoms.simulation import Recipe

CLIENTS = 32
ROUNDS, QUERIES = 15, 50
UNLIMITED = {"requests_per_minute": 10**7}


class Caller:
    """A light client, so that the gateway is what is timed."""

    def __init__(self, system: System):
        made = system.json("tokens", "create", f"load-{time.time_ns()}", "--role", "reviewer")
        self._pool = urllib3.connection_from_url(
            system.url, maxsize=CLIENTS, retries=False, timeout=60
        )
        self._headers = {
            "Authorization": f"Bearer {made['token']}",
            "Content-Type": "application/json",
        }

    def __call__(self, path: str, body: dict | None = None) -> bytes:
        response = self._pool.urlopen(
            "POST" if body else "GET", f"/api/v1{path}", body and json.dumps(body), self._headers
        )
        assert response.status == 200, response.data
        return response.data


def one_round(call: Caller, studies: list[int]) -> list[float]:
    """The mean milliseconds of a trivial request, a search and a refinement."""
    plain = [{"study": study} for study in studies]
    trivial, _ = timed(lambda: [call("/me") for _ in plain])
    search, answers = timed(lambda: [call("/search", body) for body in plain])
    found = [[match["id"] for match in json.loads(answer)["matches"]] for answer in answers]
    marked = [
        body | {"relevant": ids[::2], "not_relevant": ids[1::2]}
        for body, ids in zip(plain, found, strict=True)
    ]
    refinement, _ = timed(lambda: [call("/search", body) for body in marked])
    return [1000 * seconds / len(studies) for seconds in (trivial, search, refinement)]


def latencies() -> None:
    """Short rounds take turns, so that a slow spell of the machine falls on all kinds alike."""
    searches = {}
    for size in (100_000, 1_000_000):
        with System(large_archive(size), **UNLIMITED) as system:
            system.settle()
            call = Caller(system)
            rounds = np.random.default_rng(0).integers(1, size, (ROUNDS, QUERIES)).tolist()
            times = np.median([one_round(call, studies) for studies in rounds], axis=0)
        trivial, searches[size], refinement = times
        print(f"{size:,} studies, ms: {times.round(2)} for a trivial request, search, refinement")
        if size == 100_000:
            verdict("search against trivial", searches[size] / trivial, at_most=5)
            verdict("refinement against search", refinement / searches[size], at_most=3)
    verdict("a million against 100,000", searches[1_000_000] / searches[100_000], at_most=2)


def crowd(scratch: Path, seconds: float) -> None:
    shutil.copytree(large_archive(100_000) / "archive", scratch / "crowd/archive")
    with System(scratch / "crowd", **UNLIMITED) as system:
        system.settle()
        call, deadline, memory = Caller(system), time.monotonic() + seconds, []
        scanner = DicomClient(Node("CASEKIN", "127.0.0.1", system.dicom_port), "LOAD")
        servers = [system.service(name).children()[0] for name in ("gateway", "index")]

        def search(seed: int) -> int:
            random, count = np.random.default_rng(seed), 0
            while time.monotonic() < deadline:
                call("/search", {"study": int(random.integers(1, 100_000))})
                count += 1
            return count

        with ThreadPoolExecutor(CLIENTS) as pool:
            counts, sent = pool.map(search, range(CLIENTS)), 0
            while time.monotonic() < deadline:
                Recipe(name := f"LOAD-{sent}").write(scratch)
                answers = scanner.send(sorted((scratch / name).rglob("*.dcm")))
                assert not any(problem for _, problem in answers)
                sent += 1
                memory.append([server.memory_info().rss for server in servers])
            total = sum(counts)
    middle, last = (np.mean(part, axis=0) / 1e6 for part in np.array_split(memory, 3)[1:])
    print(
        f"{CLIENTS} clients for {seconds:.0f} s beside {sent} arriving studies: "
        f"{total / seconds:.0f} searches a second, no error"
    )
    print(
        f"gateway and index, MB: {middle.round()} in the middle third, {last.round()} in the last"
    )
    verdict("growth of memory", (last / middle).max(), at_most=1.1)


def scaling(scratch: Path) -> None:
    System(scratch).json("simulate", scratch / "phantoms", "--count", 24)
    rates = []
    for workers in (1, 2):
        with System(scratch / "scaling", workers=workers) as system:
            system.json("add", scratch / "phantoms", "--wait")

            def reprocess_all(system=system) -> None:
                for study in system.studies():
                    system.api.post(f"/studies/{study['id']}/reprocess")
                eventually(lambda: len(system.studies(status="searchable")) == 24, pause=0.25)

            rates.append(24 * 60 / timed(reprocess_all, repeats=workers)[0])
    print(f"phantoms a minute: {rates[0]:.0f} with one worker, {rates[1]:.0f} with two")
    verdict("two against one", rates[1] / rates[0], at_least=1.8)


def main() -> None:
    latencies()
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        scaling(Path(scratch))
        crowd(Path(scratch), float(sys.argv[1]) if sys.argv[1:] else 300)


if __name__ == "__main__":
    main()
