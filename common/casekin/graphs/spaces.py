"""Trees over a fixed set of case graphs: by their patterns, by edits, or by an embedding."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np

from casekin.arrays import Floats
from casekin.graphs.distance import EditDistance, pattern_distance
from casekin.graphs.layout import Graph, Graphs
from casekin.graphs.prototypes import Prototypes
from casekin.graphs.weights import DEFAULT_WEIGHTS, OF_AXES, Weights
from casekin.trees import search as searching
from casekin.trees.adaptation import Adaptation, adapt
from casekin.trees.boxes import BoxTree, Probe
from casekin.trees.points import Euclidean
from casekin.trees.search import EVERY_ROW, UNCOUNTED, Neighbours, Sieve


@dataclass(frozen=True)
class Query:
    graph: Graph
    weights: Weights = field(default_factory=lambda: DEFAULT_WEIGHTS)
    # For an embedded space: a point to search from instead, and weights on its axes.
    moved: tuple[Floats, Floats] | None = None


@dataclass(frozen=True)
class Space(ABC):
    built: BoxTree  # Adaptation always starts from this, so that no elimination is for ever.
    serving: BoxTree

    @abstractmethod
    def measure(self, query: Query) -> Any:
        """The query's exact distance to any row."""

    def bound(self, measure: Any) -> Euclidean:
        """Its distance to the vectors in the boxes, which is never more."""
        return cast(Euclidean, measure)

    def prepare(self, query: Query) -> tuple[Probe, Any]:
        bound = self.bound(measure := self.measure(query))
        return Probe.of(bound.query, bound.weights), measure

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
class PatternSpace(Space):
    graphs: Graphs

    @classmethod
    def build(cls, graphs: Graphs) -> PatternSpace:
        boxes = BoxTree.build(graphs.patterns, DEFAULT_WEIGHTS[OF_AXES])
        return cls(boxes, boxes, graphs)

    def measure(self, query: Query) -> Any:
        return pattern_distance(self.graphs, query.graph, query.weights)

    def by_edits(self) -> EditSpace:
        return EditSpace(self.built, self.built, self.graphs)


class EditSpace(PatternSpace):
    """Lesions are assigned only for the graphs whose patterns are near enough."""

    def measure(self, query: Query) -> EditDistance:
        return EditDistance.of(self.graphs, query.graph, query.weights)

    def bound(self, measure: EditDistance) -> Euclidean:
        return measure.patterns


@dataclass(frozen=True)
class EmbeddedSpace(Space):
    """The default weights are built into the vectors, so a query's own do not apply."""

    prototypes: Prototypes
    vectors: Floats

    @classmethod
    def build(cls, prototypes: Prototypes, vectors: Floats) -> EmbeddedSpace:
        boxes = BoxTree.build(vectors, np.ones(vectors.shape[1]))
        return cls(boxes, boxes, prototypes, vectors)

    def measure(self, query: Query) -> Euclidean:
        if query.moved:
            return Euclidean(self.vectors, *query.moved)
        point = self.prototypes.embed(Graphs.of([query.graph]))[0].astype(np.float64)
        return Euclidean(self.vectors, point, np.ones(len(point)))
