"""Compare the methods on labelled studies."""

import numpy as np

from casekin.arrays import Floats
from casekin.evaluation.retrieval import Distances
from casekin.graphs.distance import EditDistance, pattern_distance
from casekin.graphs.layout import Graphs
from casekin.graphs.prototypes import EMBEDDINGS, Prototypes
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights
from casekin.trees.points import Euclidean
from casekin.trees.search import measure_rows


def study_methods(graphs: Graphs, weights: Weights = DEFAULT_WEIGHTS) -> dict[str, Distances]:
    """Each method as an exhaustive scan. An embedding's time includes embedding the query."""

    def embedded(method: str) -> Distances:
        prototypes = Prototypes.fit(graphs, method)
        vectors, rows = prototypes.embed(graphs), np.arange(graphs.size)

        def distances(row: int) -> Floats:
            query = prototypes.embed(Graphs.of([graphs.graph(row)]))[0].astype(np.float64)
            return measure_rows(Euclidean(vectors, query, np.ones(len(query))), rows)

        return distances

    def pattern(row: int) -> Floats:
        measure = pattern_distance(graphs, graphs.graph(row), weights)
        return measure_rows(measure, np.arange(graphs.size))

    def edit(row: int) -> Floats:
        return EditDistance.of(graphs, graphs.graph(row), weights).to_all()

    return {"pattern": pattern, "edit": edit} | {method: embedded(method) for method in EMBEDDINGS}
