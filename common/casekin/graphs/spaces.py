"""Trees over a fixed set of case graphs: by edit distance, or by an embedding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from casekin.arrays import Floats
from casekin.graphs.distance import EditDistance
from casekin.graphs.layout import Graph, Graphs
from casekin.graphs.pooling import BLOCK_STOPS, pool, pooled_weights
from casekin.graphs.prototypes import Prototypes
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights
from casekin.trees import search as searching
from casekin.trees.adaptation import Adaptation, adapt
from casekin.trees.boxes import BoxTree, Probe
from casekin.trees.points import Euclidean
from casekin.trees.search import EVERY_ROW, UNCOUNTED, Neighbours, Sieve


@dataclass(frozen=True)
class Query:
    """With several examples, the distance is the mean of the distances to them, by `shares`."""

    examples: Sequence[Graph]
    weights: Weights = DEFAULT_WEIGHTS
    shares: Sequence[float] | None = None
    # For an embedded space: a point to search from instead, and weights on its axes.
    moved: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class Space(ABC):
    built: BoxTree  # Adaptation always starts from this, so that no elimination is for ever.
    serving: BoxTree

    @abstractmethod
    def measure(self, query: Query) -> Any:
        """The query's exact distance to any row."""

    @abstractmethod
    def probe(self, measure: Any) -> Probe:
        """The query as the boxes see it."""

    def prepare(self, query: Query) -> tuple[Probe, Any]:
        measure = self.measure(query)
        return self.probe(measure), measure

    def search(
        self, query: Query, k: int | None = 10, radius: float = np.inf, sieve: Sieve = EVERY_ROW
    ) -> Neighbours:
        """The exact k nearest within the radius."""
        search = searching.start(self.serving.tree, k, radius, sieve, UNCOUNTED)
        return searching.find(self.serving.covers, *self.prepare(query), search)

    def adapted(self, queries: Sequence[Query], k: int = 10) -> tuple[Self, Adaptation]:
        serving, outcome = adapt(self.built, [self.prepare(query) for query in queries], k)
        return replace(self, serving=serving), outcome


@dataclass(frozen=True)
class EditSpace(Space):
    """The exact distance is computed only for the graphs whose pooled bound passes."""

    graphs: Graphs

    @classmethod
    def build(cls, graphs: Graphs) -> "EditSpace":
        boxes = BoxTree.build(pool(graphs), pooled_weights(DEFAULT_WEIGHTS))
        return cls(boxes, boxes, graphs)

    def measure(self, query: Query) -> EditDistance:
        return EditDistance.of(self.graphs, query.examples, query.weights, query.shares)

    def probe(self, measure: EditDistance) -> Probe:
        weights = pooled_weights(measure.weights)
        return Probe.of(pool(measure.examples), measure.shares, weights, BLOCK_STOPS)


@dataclass(frozen=True)
class EmbeddedSpace(Space):
    """The default weights are built into the vectors, so a query's own do not apply."""

    prototypes: Prototypes
    vectors: Floats

    @classmethod
    def build(cls, prototypes: Prototypes, vectors: Floats) -> "EmbeddedSpace":
        boxes = BoxTree.build(vectors, np.ones(vectors.shape[1]))
        return cls(boxes, boxes, prototypes, vectors)

    def measure(self, query: Query) -> Euclidean:
        if query.moved:
            return Euclidean(self.vectors, *query.moved)
        vectors = self.prototypes.embed(Graphs.of(query.examples)).astype(np.float64)
        point = np.average(vectors, axis=0, weights=query.shares)
        return Euclidean(self.vectors, point, np.ones(len(point)))

    def probe(self, measure: Euclidean) -> Probe:
        return Probe.of(
            measure.query[None], np.ones(1), measure.weights, np.array(measure.query.shape)
        )
