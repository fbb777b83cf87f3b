"""Large archives of synthetic graphs, without images."""

import shutil
from dataclasses import asdict
from datetime import date
from pathlib import Path

import numpy as np
from sqlalchemy import insert, update

from benchmarks.data import CACHE
from benchmarks.synthetic_graphs import synthetic_graphs
from casekin.archive.db import tables
from casekin.archive.db.database import SCHEMA_REVISION, Archive
from casekin.archive.studies import embeddings
from casekin.findings.summary import summarise
from casekin.graphs.encoding import encode
from casekin.graphs.sketch import sketch_case
from casekin.settings import Settings
from casekin.status import PIPELINE_VERSION

ROWS_AT_ONCE = 20_000
CASE = sketch_case("30 ml SUV 12 RUL, one node")
ANALYSIS = {
    "revision": 1, "pipeline_version": PIPELINE_VERSION, "created_at": 0,
    "tracer": "FDG", "recipe": Settings().recipe,
    "series": [], "notes": [], "summary": asdict(summarise(CASE)), "findings": asdict(CASE),
}  # fmt: skip


def rows_of(i: int, graph: np.ndarray) -> dict:
    """All share one set of findings, so only the study that the tour compares has its graph."""
    graph = encode(CASE) if i == 7 else graph
    study = {"study_uid": f"1.2.{i}", "status": "searchable", "changed_at": 0}
    study["study_date"] = date.fromordinal(735_000 + i % 4000)
    person = {"day": 735_000 + i % 4000, "sex": "FM"[i % 2], "age_years": 40 + i % 45}
    searchable = {"tracer": "FDG", "suv_max": 12, "graph": graph.tobytes(), **person}
    return {
        tables.patients: {"id": i, "issuer": "", "patient_id": f"P{i}"},
        tables.studies: {"id": i, "patient": i, "analysis": i, **study},
        tables.identities: {"id": i, "study_id": i, "issuer": "", "patient_id": f"P{i}"},
        tables.analyses: {"id": i, "study_id": i, **ANALYSIS},
        tables.changes: {"study_id": i, "change": i, "analysis": i, "patient": i, **searchable},
    }


def large_archive(size: int) -> Path:
    """Made once, as the parent of a data folder."""
    folder = CACHE / f"archive-{size}-{SCHEMA_REVISION}-{PIPELINE_VERSION}"
    if (folder / "done").exists():
        return folder
    shutil.rmtree(folder, ignore_errors=True)
    archive = Archive(Settings(data_dir=folder / "archive"), create=True)
    graphs = synthetic_graphs(size)
    for start in range(0, size, ROWS_AT_ONCE):
        rows = [rows_of(i + 1, graphs.graph(i)) for i in range(size)[start:][:ROWS_AT_ONCE]]
        with archive.writing() as db:
            for table in rows[0]:
                db.execute(insert(table), [own[table] for own in rows])
            db.execute(update(tables.state).values(change=start + len(rows)))
    embeddings.refit(archive)
    archive.close()
    (folder / "done").touch()
    return folder


def copy_of_large_archive(size: int, folder: Path) -> None:
    shutil.copytree(large_archive(size) / "archive", folder / "archive")
