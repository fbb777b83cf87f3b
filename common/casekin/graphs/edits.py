"""The cheapest edits from a query to some graphs, term by term.

An edit distance is the sum of its terms' weighted lengths. Explanations show these, and feedback
learns from them.
"""

from dataclasses import dataclass

import numpy as np

from casekin.arrays import Floats, Integers
from casekin.graphs import layout
from casekin.graphs.distance import EditDistance
from casekin.graphs.layout import ANATOMY_SIZE, HOST, RECORD_SIZE, VERTEX_SIZE, Graph, Graphs
from casekin.graphs.weights import Weights


@dataclass(frozen=True)
class Edits:
    anatomy: Floats  # A row for each graph: its differences from the query.
    pairs: Integers  # As `EditDistance.pairings` gives them.
    ours: Floats  # For each pair, the query's record. Zeros stand for no lesion.
    theirs: Floats

    @classmethod
    def of(cls, query: Graph, graphs: Graphs, weights: Weights) -> "Edits":
        pairs = EditDistance.of(graphs, [query], weights).pairings()
        anatomy = graphs.values[graphs.starts[:-1, None] + np.arange(ANATOMY_SIZE)]
        return cls(
            anatomy.astype(np.float64) - query[:ANATOMY_SIZE],
            pairs,
            _records(query, 0, pairs[:, 1]),
            _records(graphs.values, graphs.starts[pairs[:, 0]], pairs[:, 2]),
        )

    @property
    def vertices(self) -> Floats:
        return (self.ours - self.theirs)[:, :VERTEX_SIZE]

    @property
    def edges(self) -> Floats:
        """Two terms for each pair: edges on different organs are a deletion and an insertion."""
        ours, theirs = self.ours[:, VERTEX_SIZE:HOST], self.theirs[:, VERTEX_SIZE:HOST]
        same = self.ours[:, HOST:] == self.theirs[:, HOST:]
        return np.stack([ours - theirs * same, theirs * ~same], axis=1)


def organs_and_edges(anatomy: Floats) -> tuple[Floats, Floats]:
    """Rows of anatomy as terms, indexed by row, then by organ or pair of organs."""
    organs, edges = anatomy[:, : layout.PAIRS_START], anatomy[:, layout.PAIRS_START :]
    return (
        organs.reshape(-1, layout.ORGAN_COUNT, layout.ORGAN_SIZE),
        edges.reshape(-1, layout.PAIR_COUNT, layout.PAIR_SIZE),
    )


def _records(values: Floats, starts: Integers | int, lesions: Integers) -> Floats:
    firsts = starts + ANATOMY_SIZE + lesions * RECORD_SIZE
    records = values[firsts[:, None] + np.arange(RECORD_SIZE)]
    return np.where(lesions[:, None] < 0, 0, records.astype(np.float64))
