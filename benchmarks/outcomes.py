"""Outcomes and exports, on 100,000 synthetic studies that all have records."""

import tempfile
from datetime import date
from pathlib import Path

import pandas as pd
import psutil

from benchmarks.archives import copy_of_large_archive
from benchmarks.browsing import browser_page
from benchmarks.data import CACHE, real_study
from benchmarks.pages import FIRST_PICTURE, seconds_until
from benchmarks.running import System
from benchmarks.timing import timed, verdict
from casekin.client import Client

SETTINGS = {
    "fields": ["stage", "status"],
    "endpoints": [
        {"name": "Survival", "event": "status=dead", "event_date": "end", "last_date": "end"}
    ],
}


def add_records(client: Client, size: int, file: Path) -> None:
    rows = (
        f"P{i},{i % 5},{'alive' if i % 3 else 'dead'},{date.fromordinal(739_000 + i % 900)}"
        for i in range(1, size + 1)
    )
    file.write_text("\n".join(["patient_id,stage,status,end", *rows]))
    client.admin.import_records(file)
    client.admin.choose_outcomes(**SETTINGS)


def gateway_peak_mb(system: System) -> float:
    own = (
        one
        for one in psutil.Process(system.process.pid).children(True)
        if "gateway" in one.cmdline()
    )
    lines = (
        line for one in own for line in Path(f"/proc/{one.pid}/status").read_text().splitlines()
    )
    return max(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1000


def measure(folder: Path, size: int) -> None:
    copy_of_large_archive(size, folder)
    with System(folder, requests_per_minute=10**6) as system, browser_page(system) as page:
        client = Client(system.url, system.api.headers["Authorization"].split()[1])
        page.goto("about:blank")
        before_mb = gateway_peak_mb(system)
        client.cohorts.export(folder / "bare")
        print(f"{size:,} studies: an export adds {gateway_peak_mb(system) - before_mb:.0f} MB")
        add_records(client, size, folder / "records.csv")
        (real,) = system.json("add", *{file.parent for file in real_study()}, "--wait")
        system.settle()
        first_s, _ = timed(lambda: client.outcomes(real["id"]))
        search_s, outcomes_s, cohort_s = (
            timed(call, 5)[0]
            for call in (
                lambda: client.search(real["id"], k=12),
                lambda: client.outcomes(real["id"]),
                lambda: client.cohorts.describe(site="lung", where=["stage>1"]),
            )
        )
        print(
            f"search {search_s:.3f} s, outcomes {outcomes_s:.3f} (first {first_s:.2f})",
            f"cohort {cohort_s:.2f}",
        )
        picture_s, whole_s = (
            seconds_until(page, f"/studies/{real['id']}", one)
            for one in (FIRST_PICTURE, "svg.survival")
        )
        print(f"first picture {picture_s:.3f} s, matches and curve {whole_s:.3f} s")
        verdict("against a search and the picture", whole_s / (search_s + picture_s), at_most=2)
        page.goto("about:blank")
        export_s, files = timed(lambda: client.cohorts.export(folder / "out"))
    tables = [pd.read_csv(file, low_memory=False) for file in files]
    pandas_s, _ = timed(lambda: [table.to_csv(folder / "pandas.csv") for table in tables])
    print(f"export {export_s:.2f} s, pandas {pandas_s:.2f} s")
    verdict("against pandas", export_s / pandas_s, at_most=5)


def main() -> None:
    for size in (10_000, 100_000):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            measure(Path(folder), size)


if __name__ == "__main__":
    main()
