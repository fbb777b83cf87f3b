"""The exact edit distance between case graphs.

Organs match by name, and a lesion has one edge, so the cheapest edit is an assignment of lesions.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from casekin.api.sites import MAX_LESIONS
from casekin.arrays import Floats, Integers
from casekin.compiled import implements, inline, kernel
from casekin.errors import InputError
from casekin.graphs.assignment import Workspace, assign
from casekin.graphs.layout import (
    ANATOMY_SIZE,
    HOST,
    ORGAN_COUNT,
    ORGAN_SIZE,
    PAIR_COUNT,
    PAIR_SIZE,
    PAIRS_START,
    RECORD_SIZE,
    VERTEX_SIZE,
    Graph,
    Graphs,
)
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights
from casekin.trees import search as searching
from casekin.trees.points import checked

ROUNDING = 1e-9  # A bound must clear the limit by this share before it rules a graph out.


class EditDistance(NamedTuple):
    """The measure from a query to stored graphs: a weighted mean over the query's examples."""

    stored: Graphs
    examples: Graphs
    shares: Floats
    weights: Weights
    example_removals: Floats  # For each example and lesion, deleting its vertex and its edge.
    stored_removals: Floats  # The rest is scratch, so a measure serves one thread.
    costs: Floats
    savings: Floats
    workspace: Workspace

    @classmethod
    def of(
        cls,
        stored: Graphs,
        examples: Sequence[Graph],
        weights: Weights = DEFAULT_WEIGHTS,
        shares: Sequence[float] | None = None,
    ) -> "EditDistance":
        asked = Graphs.of(examples)
        parts = checked(np.ones(asked.size) if shares is None else shares, "examples' shares")
        if parts.shape != (asked.size,) or (parts < 0).any() or not parts.sum() > 0:
            raise InputError("A query needs an example, and a share of zero or more for each.")
        weights = Weights(*(np.abs(checked(part, "weights")) for part in weights))
        if (weights.anatomy.shape, weights.lesion.shape) != ((ANATOMY_SIZE,), (HOST,)):
            raise InputError(f"Weights need {ANATOMY_SIZE} values for anatomy, {HOST} for lesions.")
        most = int(asked.lesion_counts.max())
        return cls(
            stored,
            asked,
            parts / parts.sum(),
            weights,
            _all_removals(asked, weights.lesion, most),
            np.empty((MAX_LESIONS, 2)),
            np.empty(most * MAX_LESIONS),
            np.empty(most * MAX_LESIONS),
            Workspace.for_size(MAX_LESIONS),
        )

    def to_all(self) -> Floats:
        """The exhaustive scan."""
        return searching.measure_rows(self, np.arange(self.stored.size))

    def pairings(self) -> Integers:
        """The cheapest edit to each stored graph, as rows of (graph, query's lesion, its lesion).

        A lesion without a partner is paired with -1.
        """
        counts = np.maximum(self.stored.lesion_counts, self.examples.lesion_counts[0])
        pairs = np.empty((counts.sum(), 3), np.int64)
        _fill_pairings(self, counts, pairs)
        return pairs


def edit_distance(first: Graph, second: Graph, weights: Weights = DEFAULT_WEIGHTS) -> float:
    return float(EditDistance.of(Graphs.of([second]), [first], weights).to_all()[0])


@implements(searching.distance, EditDistance)
def _distance(measure: EditDistance, row: int, limit: float) -> float:
    stored, examples = measure.stored, measure.examples
    graph = stored.values[stored.starts[row] : stored.starts[row + 1]]
    count = _removals(graph, measure.weights.lesion, measure.stored_removals)
    total, limit = 0.0, limit * (1 + ROUNDING) + ROUNDING
    for example in range(len(measure.shares)):
        share = measure.shares[example]
        if share > 0:
            query = examples.values[examples.starts[example] : examples.starts[example + 1]]
            cost = _anatomy(query, graph, measure.weights.anatomy)
            cost += _lesions(measure, example, query, graph, count, (limit - total) / share - cost)
            total += share * cost
            if total > limit:
                return np.inf
    return total


@inline
def _gap(first: Floats, second: Floats, weights: Floats, start: int, size: int) -> float:
    total = 0.0
    for step in range(size):
        i = np.uint64(start + step)
        total += ((np.float64(first[i]) - second[i]) * weights[i]) ** 2
    return float(np.sqrt(total))


@inline
def _anatomy(query: Graph, graph: Graph, weights: Floats) -> float:
    total = 0.0
    for organ in range(ORGAN_COUNT):
        total += _gap(query, graph, weights, organ * ORGAN_SIZE, ORGAN_SIZE)
    for pair in range(PAIR_COUNT):
        total += _gap(query, graph, weights, PAIRS_START + pair * PAIR_SIZE, PAIR_SIZE)
    return total


@inline
def _removals(graph: Graph, weights: Floats, out: Floats) -> int:
    """Fill in the cost of deleting each lesion's vertex and edge. Returns the lesion count."""
    count = (len(graph) - ANATOMY_SIZE) // RECORD_SIZE
    for lesion in range(count):
        record = graph[ANATOMY_SIZE + lesion * RECORD_SIZE :]
        vertex = edge = 0.0
        for i in range(VERTEX_SIZE):
            vertex += (record[i] * weights[i]) ** 2
        for i in range(VERTEX_SIZE, HOST):
            edge += (record[i] * weights[i]) ** 2
        out[lesion, 0], out[lesion, 1] = np.sqrt(vertex), np.sqrt(edge)
    return count


@kernel
def _all_removals(graphs: Graphs, weights: Floats, most: int) -> Floats:
    removals = np.zeros((len(graphs.starts) - 1, most, 2))
    for i in range(len(removals)):
        _removals(graphs.values[graphs.starts[i] : graphs.starts[i + 1]], weights, removals[i])
    return removals


@inline
def _lesions(
    measure: EditDistance, example: int, query: Graph, graph: Graph, count: int, limit: float
) -> float:
    """The cheapest edit of the lesions, or infinity once it is known to exceed `limit`."""
    asked = (len(query) - ANATOMY_SIZE) // RECORD_SIZE
    few, few_removals = query, measure.example_removals[example]
    many, many_removals = graph, measure.stored_removals
    if asked > count:
        few, few_removals, many, many_removals = many, many_removals, few, few_removals
    rows, columns = min(asked, count), max(asked, count)

    # A pair never costs more than a deletion and an insertion, so each of the few gets a partner.
    costs, savings, weights = measure.costs, measure.savings, measure.weights.lesion
    unpaired = 0.0
    for column in range(columns):
        unpaired += many_removals[column, 0] + many_removals[column, 1]
    bound = unpaired
    for row in range(rows):
        first = few[ANATOMY_SIZE + row * RECORD_SIZE :]
        best = np.inf
        for column in range(columns):
            second = many[ANATOMY_SIZE + column * RECORD_SIZE :]
            cost = _gap(first, second, weights, 0, VERTEX_SIZE)
            if first[HOST] == second[HOST]:
                cost += _gap(first, second, weights, VERTEX_SIZE, HOST - VERTEX_SIZE)
            else:
                cost += few_removals[row, 1] + many_removals[column, 1]
            saving = cost - many_removals[column, 0] - many_removals[column, 1]
            costs[row * columns + column], savings[row * columns + column] = cost, saving
            best = min(best, saving)
        bound += best
    if bound > limit:  # Even with every lesion given its favourite partner.
        return np.inf

    assign(savings, rows, columns, measure.workspace)
    row_of = measure.workspace.row_of
    total = 0.0  # Summed afresh, so that equal graphs are at exactly zero.
    for column in range(columns):
        if row_of[column] < 0:
            total += many_removals[column, 0] + many_removals[column, 1]
        else:
            total += costs[row_of[column] * columns + column]
    return total


@kernel
def _fill_pairings(measure: EditDistance, counts: Integers, out: Integers) -> None:
    starts, place = measure.stored.starts, 0
    for row in range(len(counts)):
        searching.distance(measure, row, np.inf)
        many = 1 if len(measure.examples.values) > starts[row + 1] - starts[row] else 2
        for column in range(counts[row]):
            out[place, 0], out[place, many] = row, column
            out[place, 3 - many] = measure.workspace.row_of[column]
            place += 1
