"""Compare the edit distance and its embeddings on labelled studies."""

import numpy as np

from casekin.arrays import Floats
from casekin.evaluation.retrieval import Distances
from casekin.graphs.distance import EditDistance
from casekin.graphs.layout import Graphs
from casekin.graphs.prototypes import EMBEDDINGS, Prototypes
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights


def study_methods(graphs: Graphs, weights: Weights = DEFAULT_WEIGHTS) -> dict[str, Distances]:
    """Each method as an exhaustive scan. An embedding's time includes embedding the query."""

    def embedded(method: str) -> Distances:
        prototypes = Prototypes.fit(graphs, method)
        vectors = prototypes.embed(graphs)

        def distances(row: int) -> Floats:
            query = prototypes.embed(Graphs.of([graphs.graph(row)]))
            return np.asarray(np.linalg.norm(vectors - query, axis=1))

        return distances

    def edit(row: int) -> Floats:
        return EditDistance.of(graphs, [graphs.graph(row)], weights).to_all()

    return {"edit": edit} | {method: embedded(method) for method in EMBEDDINGS}
