"""Importing, aligning and searching the 42,066 real vertebrae, against the usual tools."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from ktch.landmark import GeneralizedProcrustesAnalysis

from benchmarks.data import CACHE, SHARED, vertebrae
from benchmarks.running import System, eventually
from benchmarks.timing import timed, verdict
from casekin.outlines.catalogue import part_weights
from casekin.outlines.conforming import conformed
from casekin.outlines.distortion import measure_distortion
from casekin.outlines.procrustes import as_vectors, preshapes, procrustes_mean
from casekin.outlines.reading import read_outlines
from casekin.outlines.scan import Procrustes
from casekin.outlines.space import OutlineSpace
from casekin.trees import ClusterTree

FILE = SHARED / "shapes/vertebrae/outline54.csv.gz"
OUTLINE = "73557_T4"
QUERIES = 200
ROUNDS = 5


def by_library(system: System, name: str) -> None:
    fitted = conformed(read_outlines([FILE]))
    points = fitted.catalogue.points
    space = OutlineSpace(points, procrustes_mean(preshapes(points)))
    space.search(space.shapes[0])


def by_http(system: System, name: str) -> None:
    with FILE.open("rb") as file:
        system.api.post(f"/collections/{name}/import", files={"files": file}).raise_for_status()
    system.api.post(f"/collections/{name}/search", json={"outline": OUTLINE}).raise_for_status()


def by_command(system: System, name: str) -> None:
    system.json("shapes", "import", name, FILE)
    system.api.post(f"/collections/{name}/search", json={"outline": OUTLINE}).raise_for_status()


def importing() -> None:
    """From the file to the first search's answer: the medians of rounds that take turns."""
    ways = {"pandas": lambda *_: pd.read_csv(FILE)}
    ways |= {"the library": by_library, "HTTP": by_http, "the command": by_command}
    seconds = {way: [] for way in ways}
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, System(Path(folder)) as system:
        for number, (way, work) in enumerate([*ways.items()] * (1 + ROUNDS)):
            seconds[way].append(timed(partial(work, system, f"c{number}"))[0])
            eventually(lambda: all(c["distortion"] for c in system.api.get("/collections").json()))
    medians = {way: np.median(values[1:]) for way, values in seconds.items()}
    print(", ".join(f"{way} {value:.2f} s" for way, value in medians.items()))
    for way in list(ways)[1:]:
        verdict(f"times pandas, by {way}", medians[way] / medians["pandas"], at_most=3)


def numpy_scan(shapes: np.ndarray, query: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Three matrix-vector products over the part's columns alone."""
    if weights is None:
        closeness = abs(shapes @ query.conj())
    else:
        part = shapes[:, weights > 0]
        flat, own = as_vectors(part), preshapes(query[weights > 0])
        sizes = np.einsum("ij,ij->i", flat, flat) - abs(
            part @ np.ones(len(own), complex)
        ) ** 2 / len(own)
        closeness = abs(part @ own.conj()) / np.sqrt(sizes)
    nearest = np.argpartition(-closeness, 10)[:10]
    return nearest[np.argsort(-closeness[nearest])]


def searching(space: OutlineSpace) -> None:
    queries = space.shapes[:: len(space.shapes) // QUERIES][:QUERIES]

    def each(search) -> tuple[float, list]:
        search(queries[0])
        seconds, found = timed(lambda: [search(query) for query in queries], repeats=2)
        return seconds / QUERIES * 1e6, found

    for name, weights in (("whole", None), ("front wall", part_weights("17-27", {}, 54))):
        ours, found = each(lambda q, w=weights: space.search(q, weights=w).rows)
        theirs, expected = each(lambda q, w=weights: numpy_scan(space.shapes, q, w))
        np.testing.assert_array_equal(np.sort(found), np.sort(expected))
        clusters = ClusterTree.build(
            len(space.shapes),
            lambda row, w=weights: Procrustes.of(
                space.shapes, space.shapes[row], w, is_local=False
            ),
        )
        balls, _ = each(
            lambda q, w=weights, t=clusters: t.nearest(
                Procrustes.of(space.shapes, q, w, is_local=False)
            )
        )
        boxes, _ = each(lambda q, w=weights: space.search(q, distance="embedded", weights=w))
        print(
            f"{name}, µs a query: exact {ours:.0f}, NumPy {theirs:.0f}; cluster tree {balls:.0f}, "
            f"embedded kd tree {boxes:.0f}"
        )
        verdict("against NumPy", theirs / ours, at_least=5)


def main() -> None:
    importing()
    points = vertebrae().points
    ours_s, space = timed(
        lambda: OutlineSpace(points, procrustes_mean(preshapes(points))), repeats=3
    )
    peer_s, aligned = timed(
        lambda: GeneralizedProcrustesAnalysis(n_dim=2).fit_transform(as_vectors(points))
    )
    gaps = [np.linalg.norm(v[:100] - v[0], axis=1) for v in (space.vectors, np.asarray(aligned))]
    np.testing.assert_allclose(*gaps, atol=0.01)
    print(
        f"aligning: {ours_s:.2f} s, ktch {peer_s:.1f} s; "
        f"{measure_distortion(space.shapes, space.mean)}"
    )
    verdict("against ktch", peer_s / ours_s, at_least=10)
    searching(space)


if __name__ == "__main__":
    main()
