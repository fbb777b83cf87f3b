"""How soon, and in how much memory, the index is ready on a million studies."""

import shutil
import subprocess
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import psutil
from sqlalchemy import insert, update

from benchmarks.data import CACHE
from benchmarks.running import CASEKIN, System, free_port
from benchmarks.synthetic_graphs import synthetic_graphs
from benchmarks.timing import verdict
from casekin.archive import embeddings, tables
from casekin.archive.database import Archive
from casekin.graphs.sketch import sketch_case
from casekin.graphs.summary import summarise
from casekin.settings import Settings


def large_archive(size: int):
    """Rows for `size` studies, without images. Made once, as the parent of a data folder."""
    folder = CACHE / f"archive-{size}"
    if (folder / "done").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    archive, graphs = (
        Archive(Settings(data_dir=folder / "archive"), create=True),
        synthetic_graphs(size),
    )
    case = sketch_case("30 ml SUV 12 RUL, one node")
    analysis = {
        "revision": 1,
        "pipeline_version": 1,
        "created_at": 0,
        "tracer": "FDG",
        "series": [],
        "notes": [],
    }
    analysis |= {
        "summary": asdict(summarise(case)),
        "findings": asdict(case),
    }
    for ids in np.array_split(np.arange(1, size + 1), max(1, size // 20_000)):
        ids = ids.tolist()
        rows = {
            tables.patients: [{"id": i, "issuer": "", "patient_id": f"P{i}"} for i in ids],
            tables.studies: [
                {
                    "id": i,
                    "study_uid": f"1.2.{i}",
                    "patient": i,
                    "status": "searchable",
                    "changed_at": 0,
                    "analysis": i,
                }
                for i in ids
            ],
            tables.analyses: [{"id": i, "study_id": i, **analysis} for i in ids],
            tables.changes: [
                {
                    "study_id": i,
                    "change": i,
                    "analysis": i,
                    "patient": i,
                    "day": 735_000 + i % 4000,
                    "sex": "FM"[i % 2],
                    "age_years": 40 + i % 45,
                    "tracer": "FDG",
                    "suv_max": 12,
                    "sites": 1,
                    "graph": graphs.graph(i - 1).tobytes(),
                }
                for i in ids
            ],
        }
        with archive.writing() as db:
            for table, values in rows.items():
                db.execute(insert(table), values)
            db.execute(update(tables.state).values(change=ids[-1]))
    embeddings.refit(archive)
    archive.close()
    (folder / "done").touch()
    return folder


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
