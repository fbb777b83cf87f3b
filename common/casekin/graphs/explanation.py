"""Why two graphs are as far apart as they are: the cheapest edit, cost by cost."""

from collections.abc import Iterator

import numpy as np

from casekin.api.findings import ORGAN_PAIRS, ORGANS, pair_name
from casekin.api.search import Explanation, LesionCost
from casekin.arrays import Floats
from casekin.graphs.edits import Edits, organs_and_edges
from casekin.graphs.layout import HOST, LESION_EDGE_FEATURES, VERTEX_SIZE, Graph, Graphs
from casekin.graphs.weights import Weights

ANATOMY = [*ORGANS, *(pair_name(*pair) for pair in ORGAN_PAIRS)]
OUTSIDE = VERTEX_SIZE + LESION_EDGE_FEATURES.index("outside")


def explain(query: Graph, matches: Graphs, weights: Weights) -> list[Explanation]:
    edits = Edits.of(query, matches, weights)
    anatomy = np.hstack(
        [_lengths(part) for part in organs_and_edges(edits.anatomy * weights.anatomy)]
    )
    lesions: list[list[LesionCost]] = [[] for _ in anatomy]
    for row, cost in _lesion_costs(edits, weights.lesion):
        lesions[row].append(cost)
    return [
        Explanation(
            sum(costs) + sum(part.cost for part in parts),
            sorted(parts, key=lambda p: (p.query_lesion is None, p.query_lesion, p.match_lesion)),
            dict(zip(ANATOMY, costs, strict=True)),
        )
        for costs, parts in zip(anatomy.tolist(), lesions, strict=True)
    ]


def _lesion_costs(edits: Edits, weights: Floats) -> Iterator[tuple[int, LesionCost]]:
    """The assignment pairs whatever it can. A pair in different places is shown as two lesions."""
    vertex, edge = weights[:VERTEX_SIZE], weights[VERTEX_SIZE:]
    costs = _lengths(edits.vertices * vertex) + _lengths(edits.edges * edge).sum(axis=1)
    sides = np.array([edits.ours, edits.theirs])[..., :HOST] * weights
    removals = _lengths(sides[..., :VERTEX_SIZE]) + _lengths(sides[..., VERTEX_SIZE:])
    shares = costs * removals / np.maximum(removals.sum(axis=0), 1e-300)
    alike = (edits.ours == edits.theirs)[:, [HOST, OUTSIDE]].all(axis=1)
    columns = edits.pairs.tolist(), alike.tolist(), costs.tolist(), *shares.tolist()
    for (row, ours, theirs), is_alike, cost, our_share, their_share in zip(*columns, strict=True):
        if is_alike and min(ours, theirs) >= 0:
            yield row, LesionCost(ours, theirs, cost)
            continue
        if ours >= 0:
            yield row, LesionCost(ours, None, our_share)
        if theirs >= 0:
            yield row, LesionCost(None, theirs, their_share)


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))
