"""The exact 10 nearest vectors, against SciPy, pykdtree and faiss. One thread each."""

import faiss
import numpy as np
import pykdtree.kdtree
from scipy.spatial import cKDTree

from benchmarks.data import vertebrae
from benchmarks.timing import timed, verdict
from casekin.outlines.procrustes import align, preshapes, procrustes_mean
from casekin.trees import KDTree

K, QUERIES = 10, 1000


def compare(name: str, vectors: np.ndarray) -> None:
    random = np.random.default_rng(0)
    queries, points = np.split(random.permutation(vectors), [QUERIES])
    single, asked = points.astype(np.float32), queries.astype(np.float32)
    # The peers' trees get the rotation onto principal axes that ours gives itself.
    axes = np.linalg.svd(np.cov(points.T))[0]
    ours, scipy, pykd, flat = (
        KDTree(points),
        cKDTree(points @ axes),
        pykdtree.kdtree.KDTree((points @ axes).astype(np.float32)),
        faiss.IndexFlatL2(points.shape[1]),
    )
    flat.add(single)
    weights = random.uniform(0, 2, queries.shape)
    runs = {
        "casekin": lambda: ours.nearest(queries, K, workers=1)[0],
        "SciPy": lambda: scipy.query(queries @ axes, K)[0],
        "pykdtree": lambda: pykd.query((queries @ axes).astype(np.float32), K)[0],
        "faiss": lambda: np.sqrt(flat.search(asked, K)[0]),
        "casekin, new weights each query": lambda: ours.nearest(queries, K, weights, workers=1)[0],
        "casekin, all cores": lambda: ours.nearest(queries, K)[0],
    }
    seconds, answers = {}, {}
    for run, work in runs.items():
        seconds[run], answers[run] = timed(work, repeats=3)
    for run in ("casekin", "pykdtree", "faiss"):
        np.testing.assert_allclose(answers[run], answers["SciPy"], rtol=1e-3)
    for i in range(10):
        expected = np.sort(np.linalg.norm((points - queries[i]) * weights[i], axis=1))[:K]
        np.testing.assert_allclose(answers["casekin, new weights each query"][i], expected)
    print(
        f"{name}, µs a query: "
        + "; ".join(f"{run} {s / QUERIES * 1e6:.0f}" for run, s in seconds.items())
    )
    verdict(
        "against the fastest peer",
        min(seconds[p] for p in ("SciPy", "pykdtree", "faiss")) / seconds["casekin"],
        at_least=5,
    )
    verdict(
        "weighted, against faiss",
        seconds["faiss"] / seconds["casekin, new weights each query"],
        at_least=2,
    )


def main() -> None:
    faiss.omp_set_num_threads(1)
    outlines = preshapes(vertebrae().points)
    compare("42,066 vertebrae", align(outlines, procrustes_mean(outlines)).view(np.float64))
    compare(
        "a million 20-D points",
        np.random.default_rng(1).normal(size=(1_001_000, 20)) * 0.8 ** np.arange(20),
    )


if __name__ == "__main__":
    main()
