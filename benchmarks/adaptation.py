"""The experiments of Qian's talk on tree adaptation. Plots go to build/adaptation.png."""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import cKDTree

from benchmarks.data import ROOT
from benchmarks.timing import timed
from casekin.trees import ClusterTree, adaptation
from casekin.trees.boxes import BoxTree, Probe
from casekin.trees.points import Euclidean

STRATEGIES = {"original": None, "greedy": adaptation.greedy, "optimal": adaptation.optimal}
KINDS = ("kd", "cluster")
QUERIES = 1000
random = np.random.default_rng(0)


def build(kind: str, points: np.ndarray):
    """Binary, with one point a leaf, as in the talk."""
    ones = np.ones(points.shape[1])
    if kind == "kd":
        return BoxTree.build(points, ones, leaf_size=1, fan_out=2)
    return ClusterTree.build(
        len(points), lambda row: Euclidean(points, points[row], ones), leaf_size=1
    )


def queries(kind: str, points: np.ndarray) -> list:
    ones = np.ones(points.shape[1])
    places = points[random.integers(len(points), size=QUERIES)]
    return [
        (
            Probe.of(p, ones) if kind == "kd" else None,
            Euclidean(points, p, ones),
        )
        for p in places
    ]


def experiment(kind: str, points: np.ndarray, trained_at: float, tested_at: list[float]) -> dict:
    """For each strategy and radius: node tests, and microseconds, of unseen queries."""
    tree, unseen = build(kind, points), queries(kind, points)
    passes = adaptation.count_passes(tree, queries(kind, points), None, trained_at)
    results = {}
    for name, strategy in STRATEGIES.items():
        adapted = tree.keeping(strategy(tree.tree, passes)) if strategy else tree
        runs = [
            timed(lambda r=r, t=adapted: adaptation.node_tests(t, unseen, None, r), 2)
            for r in tested_at
        ]
        results[name] = np.array([(tests, seconds / QUERIES * 1e6) for seconds, tests in runs])
    return results


def draw(axes, xs, results: dict, title: str, xlabel: str) -> None:
    for name, values in results.items():
        axes.plot(xs, values[:, 0], "o-", label=name)
    axes.set(title=title, xlabel=xlabel, ylabel="node tests", ylim=0)
    axes.legend()


def joined(runs: list[dict]) -> dict:
    return {name: np.concatenate([run[name] for run in runs]) for name in STRATEGIES}


def main() -> None:
    figure = Figure(figsize=(17, 8), layout="constrained")
    for kind, row in zip(KINDS, figure.subplots(2, 4), strict=True):
        for dimensions, radius in ((2, 0), (2, 0.05), (10, 0), (10, 0.5)):
            results = experiment(kind, random.random((10_000, dimensions)), radius, [radius])
            tests, micros = (" / ".join(f"{r[0, i]:.1f}" for r in results.values()) for i in (0, 1))
            print(f"{kind}, {dimensions}-D, radius {radius}: tests {tests}; µs {micros}")
        plane, radii = random.random((10_000, 2)), [0, 0.025, 0.05, 0.075, 0.1]
        draw(
            row[0],
            radii,
            joined([experiment(kind, plane, r, [r]) for r in radii]),
            f"{kind}: trained at the radius",
            "radius",
        )
        draw(
            row[1], radii, experiment(kind, plane, 0.1, radii), f"{kind}: trained at 0.1", "radius"
        )
        sizes = [1000, 3000, 10_000, 20_000]
        draw(
            row[2],
            sizes,
            joined([experiment(kind, random.random((n, 2)), 0.02, [0.02]) for n in sizes]),
            f"{kind}: by size",
            "points",
        )
        dimensions = [2, 3, 4, 6]
        flats = [
            random.random((5000, d)) @ np.linalg.qr(random.normal(size=(20, d)))[0].T
            for d in dimensions
        ]
        # A fixed radius would hold fewer points in more dimensions, and hide their cost.
        reaches = [np.median(cKDTree(p).query(p[:200], 11)[0][:, -1]) for p in flats]
        draw(
            row[3],
            dimensions,
            joined([experiment(kind, p, r, [r]) for p, r in zip(flats, reaches, strict=True)]),
            f"{kind}: ten neighbours, in 20-D",
            "intrinsic dimension",
        )
    figure.savefig(ROOT / "build" / "adaptation.png", dpi=90)


if __name__ == "__main__":
    main()
