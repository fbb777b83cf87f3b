"""The exact top 10 of a million studies: the tree against the best flat scans, on one thread.

The flat scan is the tree's own leaf test, with its tiles and its early stop, over one leaf that
holds every study. faiss gets the same vectors with the weights multiplied in.
"""

import faiss
import numpy as np

from benchmarks.synthetic_graphs import synthetic_graphs
from benchmarks.timing import timed, verdict
from casekin.graphs.spaces import PatternSpace, Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, OF_AXES
from casekin.trees.boxes import BoxTree

K, SIZE = 10, 1_000_000
SCALES = DEFAULT_WEIGHTS[OF_AXES].astype(np.float32)


def each(graphs) -> list[Query]:
    return [Query(graphs.graph(row)) for row in range(graphs.size)]


def race(searches: dict, queries: list[Query]) -> dict[str, float]:
    """Mean milliseconds. All but faiss, which rounds, must give the very same answers."""
    times = {name: [] for name in searches}
    for query in queries[:1] + queries:
        answers = {}
        for name, search in searches.items():
            seconds, answers[name] = timed(lambda search=search, query=query: search(query))
            times[name].append(seconds)
        np.testing.assert_array_equal(answers["tree"], answers["flat"])
        assert len({*answers.get("faiss", answers["flat"])} & {*answers["tree"]}) >= K - 1
    return {name: 1e3 * np.mean(own[1:]) for name, own in times.items()}


def main() -> None:
    faiss.omp_set_num_threads(1)
    graphs = synthetic_graphs(SIZE)
    tree = PatternSpace.build(graphs)
    arrays = (*graphs, *tree.built.covers, tree.built.low, tree.built.high)
    verdict("GB of graphs and tree", sum(array.nbytes for array in arrays) / 1e9, at_most=3)
    leaf = BoxTree.build(graphs.patterns, SCALES, leaf_size=SIZE)
    flat, peer = PatternSpace(leaf, leaf, graphs), faiss.IndexFlatL2(len(SCALES))
    peer.add(graphs.patterns * SCALES)
    kinds = {
        "typical": each(synthetic_graphs(100, unseen=True)),
        "30 lesions": each(synthetic_graphs(30, unseen=True, lesions=30)),
    }
    for method, spaces in {
        "pattern": (tree, flat),
        "edit": (tree.by_edits(), flat.by_edits()),
    }.items():
        adapted, _ = spaces[0].adapted(each(synthetic_graphs(200)))
        searches = {
            name: lambda query, space=space: space.search(query, K).rows
            for name, space in (("tree", adapted), ("flat", spaces[1]))
        }
        if method == "pattern":
            searches["faiss"] = lambda q: peer.search(q.graph[None, : len(SCALES)] * SCALES, K)[1][
                0
            ]
        for kind, queries in kinds.items():
            times = race(searches, queries)
            print(
                f"{method}, {kind}:", ", ".join(f"{name} {ms:.1f} ms" for name, ms in times.items())
            )
            if method == "pattern":
                verdict("speed-up", min(times["flat"], times["faiss"]) / times["tree"], at_least=3)


if __name__ == "__main__":
    main()
