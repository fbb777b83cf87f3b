"""Retrieval by lobe and nodes, on phantoms painted on the lung cohort's real masks."""

import csv
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.data import SHARED, unpacked
from benchmarks.detection import HALVES, half_of
from casekin.evaluation.retrieval import evaluate
from casekin.evaluation.studies import study_methods
from casekin.graphs.case import Case
from casekin.graphs.encoding import encode
from casekin.graphs.layout import Graphs
from casekin.phantoms.simulation import Recipe
from casekin.pipeline.analysis import analyse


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
                (" ".join(row[column] for column in columns), encode(case))
                for row, case in zip(rows, cases, strict=True)
                if half in ("all", half_of(row["patient_id"])) and all(map(row.get, columns))
            ]
            names, graphs = zip(*chosen, strict=True)
            labels = np.unique(names, return_inverse=True)[1]
            scores = evaluate(study_methods(Graphs.of(graphs)), labels, np.arange(len(labels)))
            maps = ", ".join(f"{method} {score.map:.3f}" for method, score in scores.items())
            print(f"{half}, {len(labels)} patients, MAP by {' and '.join(columns)}: {maps}")


def main() -> None:
    rows = patients()
    unpacked("petct/aimi-lung-masks")
    with ProcessPoolExecutor() as pool:
        report(rows, list(pool.map(analysed, rows)))


if __name__ == "__main__":
    main()
