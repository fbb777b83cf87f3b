"""Why two graphs are as far apart as they are: the cheapest edit, cost by cost."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from casekin.arrays import Floats
from casekin.graphs import layout
from casekin.graphs.case import ORGAN_PAIRS, ORGANS, pair_name
from casekin.graphs.layout import HOST, VERTEX_SIZE, Graph
from casekin.graphs.weights import Weights


@dataclass(frozen=True)
class LesionCost:
    """Lesions by their place in each study's list. One that has no counterpart stands alone."""

    query_lesion: int | None
    match_lesion: int | None
    cost: float


@dataclass(frozen=True)
class Explanation:
    """The costs of the lesions and of the anatomy sum to the edit distance."""

    edit_distance: float
    lesions: list[LesionCost]
    anatomy: dict[str, float]


def explain(query: Graph, match: Graph, weights: Weights) -> Explanation:
    gaps = (
        query[: layout.ANATOMY_SIZE].astype(np.float64) - match[: layout.ANATOMY_SIZE]
    ) * weights.anatomy
    organs = _lengths(gaps[: layout.PAIRS_START].reshape(len(ORGANS), -1))
    pairs = _lengths(gaps[layout.PAIRS_START :].reshape(len(ORGAN_PAIRS), -1))
    names = [*ORGANS, *(pair_name(*pair) for pair in ORGAN_PAIRS)]
    anatomy = dict(zip(names, [*organs.tolist(), *pairs.tolist()], strict=True))
    lesions = _pairing(layout.records_of(query), layout.records_of(match), weights.lesion)
    return Explanation(sum(anatomy.values()) + sum(part.cost for part in lesions), lesions, anatomy)


def _pairing(ours: Floats, theirs: Floats, weights: Floats) -> list[LesionCost]:
    a, b = ours[:, None, :HOST] * weights, theirs[None, :, :HOST] * weights
    vertex, edge = np.s_[..., :VERTEX_SIZE], np.s_[..., VERTEX_SIZE:]
    same_organ = ours[:, None, HOST] == theirs[None, :, HOST]
    edges = np.where(same_organ, _lengths((a - b)[edge]), _lengths(a[edge]) + _lengths(b[edge]))
    costs = _lengths((a - b)[vertex]) + edges
    deletions, insertions = (_lengths(x[vertex]) + _lengths(x[edge]) for x in (a, b))
    rows, columns = linear_sum_assignment(costs - deletions - insertions)

    # The assignment pairs whatever it can. A pair in different places is shown as two lesions.
    outside = VERTEX_SIZE + layout.LESION_EDGE_FEATURES.index("outside")
    parts, deletions, insertions = [], deletions.ravel(), insertions.ravel()
    for i, j in zip(rows.tolist(), columns.tolist(), strict=True):
        cost = float(costs[i, j])
        if same_organ[i, j] and ours[i, outside] == theirs[j, outside]:
            parts.append(LesionCost(i, j, cost))
        else:
            own = cost * float(deletions[i] / (deletions[i] + insertions[j])) if cost else 0.0
            parts += [LesionCost(i, None, own), LesionCost(None, j, cost - own)]
    parts += [LesionCost(i, None, float(c)) for i, c in enumerate(deletions) if i not in rows]
    parts += [LesionCost(None, j, float(c)) for j, c in enumerate(insertions) if j not in columns]
    return sorted(
        parts, key=lambda p: (p.query_lesion is None, p.query_lesion, p.match_lesion or 0)
    )


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt((vectors**2).sum(axis=-1)))
