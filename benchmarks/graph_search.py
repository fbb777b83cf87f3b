"""The exact top 10 by edit distance: the tree against the compiled scan, on one thread."""

import numpy as np

from benchmarks.synthetic_graphs import synthetic_graphs
from benchmarks.timing import timed, verdict
from casekin.graphs.distance import EditDistance
from casekin.graphs.layout import Graphs
from casekin.graphs.spaces import EditSpace, Query

K = 10
TARGETS = {100_000: 5, 1_000_000: 20}


def scan(graphs: Graphs, query) -> np.ndarray:
    distances = EditDistance.of(graphs, [query]).to_all()
    nearest = np.flatnonzero(distances <= np.partition(distances, K)[K])
    return nearest[np.argsort(distances[nearest], kind="stable")[:K]]


def race(space: EditSpace, queries: Graphs) -> np.ndarray:
    """For each query, the seconds that the scan and the tree take. Their answers must agree."""
    seconds = []
    for query in map(queries.graph, range(queries.size)):
        scan_s, expected = timed(lambda query=query: scan(space.graphs, query))
        tree_s, found = timed(lambda query=query: space.search(Query([query]), K))
        np.testing.assert_array_equal(found.rows, expected)
        seconds.append((scan_s, tree_s))
    return np.array(seconds)


def main() -> None:
    queries = synthetic_graphs(200, unseen=True)
    for size, target in TARGETS.items():
        graphs = synthetic_graphs(size)
        space, _ = EditSpace.build(graphs).adapted([Query([graphs.graph(i)]) for i in range(200)])
        scan(graphs, graphs.graph(0))
        scan_s, tree_s = race(space, queries).mean(axis=0)
        print(
            f"{size:,} graphs: scan {scan_s * 1e3:.1f} ms ({scan_s / size * 1e6:.2f} µs a pair), "
            f"tree {tree_s * 1e3:.2f} ms"
        )
        verdict("speed-up", scan_s / tree_s, at_least=target)
    crowded = race(space, synthetic_graphs(10, unseen=True, lesions=30))
    print("30 lesions: scan {:.0f} ms, tree {:.0f} ms".format(*crowded.mean(axis=0) * 1e3))
    verdict("least speed-up", min(crowded[:, 0] / crowded[:, 1]), at_least=1)


if __name__ == "__main__":
    main()
