"""Importing, aligning and searching the 42,066 real vertebrae, against the usual tools."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from ktch.landmark import GeneralizedProcrustesAnalysis

from benchmarks.data import CACHE, SHARED, vertebrae
from benchmarks.running import System
from benchmarks.timing import timed, verdict
from casekin.shapes.catalogue import part_weights
from casekin.shapes.distortion import measure_distortion
from casekin.shapes.procrustes import as_vectors, preshapes, procrustes_mean
from casekin.shapes.scan import Procrustes
from casekin.shapes.space import ShapeSpace
from casekin.trees import ClusterTree

FILE = SHARED / "shapes/vertebrae/outline54.csv.gz"
QUERIES = 200


def importing() -> None:
    pandas_s, _ = timed(lambda: pd.read_csv(FILE), repeats=3)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, System(Path(folder)) as system:

        def until_searchable(name: str, file: Path, outline: str) -> None:
            system.json("shapes", "import", name, file)
            system.api.post(
                f"/collections/{name}/search", json={"outline": outline}
            ).raise_for_status()

        until_searchable("warm", FILE.with_name("graded_subset54.csv.gz"), "73596_T4")
        ours_s = min(
            timed(lambda name=name: until_searchable(name, FILE, "73557_T4"))[0] for name in "ab"
        )
    print(
        f"from the command to the first search {ours_s:.2f} s; pandas reads the file in "
        f"{pandas_s:.2f} s"
    )
    verdict("times pandas", ours_s / pandas_s, at_most=3)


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


def searching(space: ShapeSpace) -> None:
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
    ours_s, space = timed(lambda: ShapeSpace(points, procrustes_mean(preshapes(points))), repeats=3)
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
