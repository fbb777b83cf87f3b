"""The exact edit distance between case graphs: their patterns' distance, plus their lesions'.

Editing a lesion into another costs the difference of their shares, and the common share times
how unlike they are. That never exceeds a deletion and an insertion, so it is a metric, and the
cheapest edit is an assignment.
"""

from typing import NamedTuple

import numpy as np

from casekin.api.findings import MAX_LESIONS
from casekin.arrays import Floats, Integers
from casekin.compiled import implements, inline, kernel
from casekin.errors import InputError
from casekin.graphs.assignment import Workspace, assign
from casekin.graphs.layout import SHARE, SITE, Graph, Graphs, pattern_of
from casekin.graphs.weights import DEFAULT_WEIGHTS, OF_AXES, OF_RECORDS, Weights
from casekin.trees import search as searching
from casekin.trees.points import Euclidean, checked

ROUNDING = 1e-9  # A bound must clear the limit by this share before it rules a graph out.
UNLIKE = 2.0


def pattern_distance(stored: Graphs, query: Graph, weights: Weights = DEFAULT_WEIGHTS) -> Euclidean:
    if (weights := np.abs(checked(weights, "weights"))).shape != DEFAULT_WEIGHTS.shape:
        raise InputError(f"Weights need {len(DEFAULT_WEIGHTS)} values.")
    return Euclidean(stored.patterns, checked(pattern_of(query), "query"), weights[OF_AXES])


class EditDistance(NamedTuple):
    """The measure from a query to stored graphs."""

    patterns: Euclidean
    stored: Graphs
    lesions: Floats
    weights: Floats
    savings: Floats  # The rest is scratch, so a measure serves one thread.
    columns: Floats
    workspace: Workspace

    @classmethod
    def of(cls, stored: Graphs, query: Graph, weights: Weights = DEFAULT_WEIGHTS) -> EditDistance:
        patterns, lesions = pattern_distance(stored, query, weights), Graphs.of([query]).records
        scratch = (
            np.empty(len(lesions) * MAX_LESIONS),
            np.empty((SITE, MAX_LESIONS)),
            Workspace.for_size(MAX_LESIONS),
        )
        return cls(
            patterns, stored, lesions, np.abs(weights, dtype=np.float64)[OF_RECORDS], *scratch
        )

    def to_all(self) -> Floats:
        """The exhaustive scan."""
        return searching.measure_rows(self, np.arange(self.stored.size))

    def pairings(self) -> tuple[Integers, Floats]:
        """The cheapest edit to each graph: rows of (graph, query's lesion, its lesion), and costs.

        A lesion that has no like partner is paired with -1.
        """
        most = len(self.stored.records) + self.stored.size * len(self.lesions)
        pairs, costs = np.empty((most, 3), np.int64), np.empty(most)
        count = _fill_pairings(self, pairs, costs)
        return pairs[:count], costs[:count]


@implements(searching.distance, EditDistance)
def _distance(measure: EditDistance, row: int, limit: float) -> float:
    cost = searching.distance(measure.patterns, row, limit)
    scale, room = measure.weights[SHARE], limit * (1 + ROUNDING) + ROUNDING - cost
    if room < 0 or scale == 0:
        return cost
    few, many = _few_and_many(measure, row)
    if not _assigned(measure, few, many, room / scale):
        return np.inf
    for column in range(len(many)):  # Summed afresh, so that equal graphs are at exactly zero.
        cost += scale * _cost(measure, few, many, column)
    return cost


@inline
def _few_and_many(measure: EditDistance, row: int) -> tuple[Floats, Floats]:
    theirs = measure.stored.records[measure.stored.starts[row] : measure.stored.starts[row + 1]]
    return (
        (theirs, measure.lesions)
        if len(measure.lesions) > len(theirs)
        else (measure.lesions, theirs)
    )


@inline
def _unlikeness(first: Floats, second: Floats, weights: Floats) -> float:
    total = 0.0
    for i in range(SHARE + 1, SITE):
        total += ((np.float64(first[i]) - second[i]) * weights[i]) ** 2
    return float(np.sqrt(total)) if total < UNLIKE**2 else UNLIKE


@inline
def _substitution(first: Floats, second: Floats, weights: Floats) -> float:
    one, other = np.float64(first[SHARE]), np.float64(second[SHARE])
    return float(abs(one - other) + min(one, other) * _unlikeness(first, second, weights))


@inline
def _cost(measure: EditDistance, few: Floats, many: Floats, column: int) -> float:
    partner = measure.workspace.row_of[column]
    if partner < 0:
        return float(np.float64(many[column, SHARE]))
    return _substitution(few[partner], many[column], measure.weights)


@inline
def _assigned(measure: EditDistance, few: Floats, many: Floats, limit: float) -> bool:
    """Give each of the few a partner, unless that is sure to cost more than `limit`."""
    bound, weights, columns, count = 0.0, measure.weights, measure.columns, len(many)
    for column in range(count):  # Axis by axis, so that several columns are taken at once.
        bound += many[column, SHARE]
        for axis in range(SITE):
            columns[axis, column] = many[column, axis]
    for row in range(len(few)):
        best, share, savings = np.inf, np.float64(few[row, SHARE]), measure.savings[row * count :]
        for column in range(count):
            total = 0.0
            for axis in range(SHARE + 1, SITE):
                total += ((few[row, axis] - columns[axis, column]) * weights[axis]) ** 2
            likeness = UNLIKE - np.sqrt(min(total, UNLIKE**2))
            savings[column] = share - min(share, columns[SHARE, column]) * likeness
        for column in range(count):
            best = min(best, savings[column])
        bound += best
    if bound > limit:  # Even with every lesion given its favourite partner.
        return False
    assign(measure.savings, len(few), len(many), measure.workspace)
    return True


@kernel
def _fill_pairings(measure: EditDistance, pairs: Integers, costs: Floats) -> int:
    return _pairings(
        measure, pairs, costs
    )  # Steps count no references, so none may hand us arrays.


@inline
def _pairings(measure: EditDistance, pairs: Integers, costs: Floats) -> int:
    count = 0
    for row in range(len(measure.stored.patterns)):
        few, many = _few_and_many(measure, row)
        _assigned(measure, few, many, np.inf)
        of_few, of_many = (2, 1) if len(measure.lesions) > len(few) else (1, 2)
        for column in range(len(many)):
            partner, cost = measure.workspace.row_of[column], _cost(measure, few, many, column)
            if partner >= 0 and _unlikeness(few[partner], many[column], measure.weights) == UNLIKE:
                pairs[count, 0], pairs[count, of_few], pairs[count, of_many] = row, partner, -1
                costs[count], cost = few[partner, SHARE], many[column, SHARE]
                count, partner = count + 1, -1
            pairs[count, 0], pairs[count, of_few], pairs[count, of_many] = row, partner, column
            costs[count], count = cost, count + 1
    return count
