"""Why a match is as far from the query as it is, and how alike the two are in plain terms."""

import numpy as np

from casekin.anatomy.placing import HOLDS, ROWS
from casekin.anatomy.sites import LEAVES
from casekin.api.search import Explanation, LesionCost, Likeness
from casekin.arrays import Floats
from casekin.graphs.distance import EditDistance
from casekin.graphs.layout import AXES, SHARE, SITE_AXES, Graph, Graphs, pattern_of
from casekin.graphs.spaces import Query
from casekin.graphs.weights import GROUP_OF

PARTS = {
    "disease.presence": "having lesions",
    "disease.places": "exact places",
    "disease.spread": "spread",
    "disease.one_sidedness": "spread",
    "site.elsewhere": "other sites",
}
SMALLEST_PART = 0.02  # Of the distance. A site with less is counted among the others.
CLOSE_OVERLAP, PARTIAL_OVERLAP = 0.6, 0.3
CLOSE_RATIOS = {"disease.volume": 4, "disease.suv_max": 2}

_PART_OF_AXIS = [PARTS.get(name, GROUP_OF[name]) for name in AXES]
_NAMES = [name for name in dict.fromkeys(_PART_OF_AXIS) if name != "location"]
_SUMS = np.equal.outer(_PART_OF_AXIS, _NAMES).astype(np.float64)
_LEAF_AXES = SITE_AXES.start + np.array([ROWS[leaf.name] for leaf in LEAVES])
_LEAF_NAMES = [leaf.words.replace("prostate", "low pelvis") for leaf in LEAVES]  # In either sex.
_TINY = 1e-30


def explain(query: Query, matches: Graphs, distances: Floats, by_edits: bool) -> list[Explanation]:
    """An embedding's distance has no parts of its own, so it is shared out as the edit's is."""
    measure = EditDistance.of(matches, query.graph, query.weights)
    squares = ((matches.patterns - measure.patterns.query) * measure.patterns.weights) ** 2
    lengths = np.sqrt(squares.sum(axis=1))
    pairs, costs = measure.pairings()
    edits = by_edits * measure.weights[SHARE] * np.bincount(pairs[:, 0], costs, matches.size)
    scales = distances / (lengths + edits + _TINY)
    by_axis = squares * (scales / (lengths + _TINY))[:, None]
    parts = np.column_stack([by_axis @ _SUMS, scales * edits, _by_leaf(by_axis)])
    small = parts[:, -len(LEAVES) :] * (
        parts[:, -len(LEAVES) :] < SMALLEST_PART * distances[:, None]
    )
    parts[:, -len(LEAVES) :] -= small
    parts[:, _NAMES.index("other sites")] += small.sum(axis=1)

    build = parts[:, _NAMES.index("anatomy")]
    costs += _TINY
    costs *= ((distances - build) / np.bincount(pairs[:, 0], costs, matches.size).clip(_TINY))[
        pairs[:, 0]
    ]
    lesions: list[list[LesionCost]] = [[] for _ in distances]
    order = np.lexsort([pairs[:, 2], pairs[:, 1], pairs[:, 1] < 0])
    for (row, ours, theirs), cost in zip(pairs[order].tolist(), costs[order].tolist(), strict=True):
        numbers = (None if ours < 0 else ours), (None if theirs < 0 else theirs)
        lesions[row].append(LesionCost(*numbers, cost))
    names = [*_NAMES, "lesion by lesion", *_LEAF_NAMES]
    return [
        Explanation(
            distance,
            own,
            {"build": distance - sum(pair.cost for pair in own)},
            {name: part for name, part in zip(names, row, strict=True) if part},
        )
        for distance, own, row in zip(distances.tolist(), lesions, parts.tolist(), strict=True)
    ]


def _by_leaf(by_axis: Floats) -> Floats:
    """A region's part goes to its sites, by how much each differs."""
    own = by_axis[:, _LEAF_AXES] + _TINY
    return np.asarray(own * (by_axis[:, SITE_AXES][:, : len(HOLDS)] / (own @ HOLDS.T) @ HOLDS))


def likeness(query: Graph, matches: Graphs) -> list[tuple[Likeness, float]]:
    """A word, and the share of the disease that is in the same sites.

    Neither depends on the weights, the marks or the rest of the archive.
    """
    ours, theirs = pattern_of(query), matches.patterns
    overlaps = (np.minimum(ours, theirs)[:, _LEAF_AXES] ** 2).sum(axis=1).clip(0, 1)
    overlaps[(theirs[:, 0] == 0) & (ours[0] == 0)] = 1  # Neither has a lesion.
    gaps = abs(theirs - ours)[:, [*map(AXES.index, CLOSE_RATIOS)]]
    alike = (gaps <= np.log([*CLOSE_RATIOS.values()])).all(axis=1) & (overlaps >= CLOSE_OVERLAP)
    return [
        ("close" if is_close else "partial" if overlap >= PARTIAL_OVERLAP else "poor", overlap)
        for is_close, overlap in zip(alike.tolist(), overlaps.tolist(), strict=True)
    ]
