"""Studies and outlines alike, as things that are ranked and judged by their labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.feedback import studies
from casekin.feedback.learning import Judged
from casekin.feedback.outlines import View, WholeLearner
from casekin.feedback.profiles import Learner
from casekin.graphs.layout import Graphs
from casekin.graphs.spaces import PatternSpace, Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, Weights
from casekin.outlines.catalogue import Catalogue
from casekin.outlines.space import OutlineSpace
from casekin.tabular.cells import column_name
from casekin.tabular.conditions import FORM, Condition, folded
from casekin.trees.search import Sieve

SEARCHES, JUDGED_EACH = 150, 20
How = dict[str, bool]
Ranker = Callable[[int, Judged | None, int, Mask, How], Integers]


class Domain(Protocol):
    @property
    def learner(self) -> Learner: ...

    def judged(self, query: int, rows: Integers, relevant: Mask) -> Judged: ...

    def ranker(self, weights: Floats) -> Ranker: ...


@dataclass(frozen=True)
class OutlineDomain:
    space: OutlineSpace

    @property
    def learner(self) -> WholeLearner:
        return WholeLearner(self.space)

    def judged(self, query: int, rows: Integers, relevant: Mask) -> Judged:
        return Judged(self.space.shapes[query], self.space.shapes[rows], relevant, key=str(query))

    def ranker(self, weights: Floats) -> Ranker:
        view, shapes = View(self.space, weights), self.space.shapes
        return lambda query, marks, k, allowed, how: (
            view.search(shapes[query], marks, k, np.inf, Sieve(allowed), **how).rows
        )


@dataclass(frozen=True)
class StudyDomain:
    graphs: Graphs
    start: Weights = field(default_factory=lambda: DEFAULT_WEIGHTS)

    @property
    def learner(self) -> studies.StudyLearner:
        return studies.StudyLearner(self.start)

    def judged(self, query: int, rows: Integers, relevant: Mask) -> Judged:
        items = Graphs.of([*map(self.graphs.graph, rows)])
        return Judged(self.graphs.graph(query), items, relevant, key=str(query))

    def ranker(self, weights: Floats) -> Ranker:
        space = PatternSpace.build(self.graphs)

        def rank(row: int, marks: Judged | None, k: int, allowed: Mask, how: How) -> Integers:
            graph = self.graphs.graph(row)
            plain = Query(graph, weights)
            query = studies.refined(graph, marks, weights, **how) if marks else plain
            return space.search(query, k, sieve=Sieve(allowed)).rows

        return rank


@dataclass(frozen=True)
class Labelling:
    labels: Integers
    known: Mask
    asked: Mask  # Those that serve as queries.

    @classmethod
    def complete(cls, labels: Integers) -> Labelling:
        return cls(labels, np.ones(len(labels), np.bool_), np.ones(len(labels), np.bool_))

    @classmethod
    def of(cls, catalogue: Catalogue, specifications: Sequence[str]) -> Labelling:
        """Each is a field, whose values must agree, or a condition that both outlines must meet."""
        columns, (known, asked) = [], np.ones((2, len(catalogue.names)), np.bool_)
        for specification in specifications:
            if FORM.fullmatch(specification):
                condition = Condition.parse(specification)
                columns.append(catalogue.passing(condition).astype(np.int64))
                values, codes = catalogue.column(condition.field)
                known &= np.array([condition.holds(one) is not None for one in values])[codes]
                asked &= columns[-1] == 1
            else:
                values, codes = catalogue.column(column_name(specification))
                columns.append(np.unique([*map(folded, values)], return_inverse=True)[1][codes])
                known &= np.array(values)[codes] != ""
        labels = np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()
        return cls(labels, known, known & asked)

    def without_the_norm(self) -> Labelling:
        """A label that nearly all have leaves feedback nothing to gain, so it is not asked."""
        is_norm = (np.bincount(self.labels, self.known) > 2 / 3 * self.known.sum())[self.labels]
        return Labelling(self.labels, self.known, self.asked & ~is_norm)
