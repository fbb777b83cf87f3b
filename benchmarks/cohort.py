"""Retrieval by lobe and nodes, on phantoms painted on the lung cohort's real masks."""

import csv
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.data import SHARED, unpacked
from benchmarks.detection import HALVES
from benchmarks.timing import verdict
from casekin.api.findings import Case
from casekin.evaluation.retrieval import evaluate
from casekin.evaluation.studies import study_methods
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.phantoms.simulation import Recipe
from casekin.pipeline.analysis import analyse


def half_of(patient: str) -> str:
    return HALVES[zlib.crc32(patient.encode()) % 2]


def patients() -> list[dict[str, str]]:
    with (SHARED / "petct" / "lung-cohort-labels.csv").open() as file:
        return list(csv.DictReader(file))


def analysed(patient: dict[str, str], seed: int = 0) -> Case:
    """Through the whole pipeline, from DICOM files."""
    mask = unpacked("petct/aimi-lung-masks") / "ai" / patient["mask"]
    with tempfile.TemporaryDirectory() as folder:
        Recipe(mask.name.removesuffix(".nii.gz"), seed, mask).write(Path(folder))
        return analyse(sorted(Path(folder).rglob("*.dcm"))).case


def report(rows: list[dict[str, str]], cases: list[Case]) -> None:
    for half in (*HALVES, "all"):
        for columns in (["lobe"], ["lobe", "nodes"]):
            chosen = [
                i
                for i, row in enumerate(rows)
                if half in ("all", half_of(row["patient_id"])) and all(map(row.get, columns))
            ]
            names = [" ".join(rows[i][column] for column in columns) for i in chosen]
            methods = study_methods(Graphs.of([encode(cases[i]) for i in chosen]))
            labels, patients = np.unique(names, return_inverse=True)[1], np.arange(len(chosen))
            scores = evaluate(methods, labels, patients)
            maps = ", ".join(f"{method} {score.map:.3f}" for method, score in scores.items())
            print(f"{half}, {len(labels)} patients, MAP by {' and '.join(columns)}: {maps}")
            if (half, columns) == ("all", ["lobe"]):
                verdict("by default", scores["pattern"].map, at_least=0.78)
        oracle = knowing_the_lobe(np.array([rows[i]["lobe"] for i in chosen]))
        ceiling = np.mean([evaluate({"": oracle}, labels, patients)[""].map for _ in range(30)])
        positive = [cases[i] for i in chosen if rows[i]["nodes"] == "positive"]
        seen = sum(any(one.site == "mediastinum" for one in case.lesions) for case in positive)
        print(
            f"  from the true lobe alone {ceiling:.3f}; {seen} of {len(positive)} node-positive "
            "patients show a node"
        )


def knowing_the_lobe(lobes: np.ndarray):
    random = np.random.default_rng(0)
    return lambda query: (lobes != lobes[query]) + random.random(len(lobes)) / 2


def main() -> None:
    rows = patients()
    unpacked("petct/aimi-lung-masks")
    with ProcessPoolExecutor() as pool:
        report(rows, list(pool.map(analysed, rows)))


if __name__ == "__main__":
    main()
