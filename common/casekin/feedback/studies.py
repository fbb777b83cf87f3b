"""Feedback on studies: diagonal weights on the pattern's features, and a moved query."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from casekin.arrays import Floats
from casekin.feedback.learning import Judged, Pairs, Terms, learn_diagonal
from casekin.feedback.movement import moved_towards, repelled
from casekin.graphs.layout import Graph, graph_of, pattern_of, records_of
from casekin.graphs.spaces import Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, FEATURES, GROUP_OF, OF_AXES, Weights

PROFILE_PULL = 0.5
SEARCH_PULL = 2.0
MOST_SEARCHES = 1000  # More do not change so few weights, and take ever longer.
# A weight may move by itself, or with its whole group.
TIES = np.column_stack(
    [
        np.eye(len(FEATURES)),
        2.0 * np.equal.outer([*GROUP_OF.values()], sorted({*GROUP_OF.values()})),
    ]
)
_SUMS = np.eye(len(FEATURES))[OF_AXES]


@dataclass(frozen=True)
class StudyLearner:
    default: Weights = field(default_factory=lambda: DEFAULT_WEIGHTS)

    def fit(self, searches: Sequence[Judged], pull: float | None = None) -> Floats:
        searches = searches[:: math.ceil(len(searches) / MOST_SEARCHES)]
        squares = np.vstack([*map(_squares, searches)])
        terms, pairs = Terms(squares, np.arange(len(squares))), Pairs.of(searches)
        weights = learn_diagonal(terms, pairs, self.default, pull or PROFILE_PULL, TIES)
        # Only the order is learned. The scale stays, so that a radius keeps its meaning.
        before, after = (np.sum(squares @ one**2) for one in (self.default, weights))
        return np.asarray(weights * (np.sqrt(before / after) if after else 1))

    def distances(self, weights: Floats, search: Judged) -> Floats:
        return np.asarray(np.sqrt(_squares(search) @ weights**2))


def refined(
    query: Graph, marks: Judged, weights: Weights, *, move: bool = True, reweigh: bool = True
) -> Query:
    """Reweigh by the marks, and move the query's pattern towards the relevant results."""
    pattern, items = pattern_of(query), marks.items.patterns
    centre = moved_towards(pattern, items, marks) if move else pattern
    if reweigh and marks.is_telling:
        about_centre = Judged(centre, marks.items, marks.relevant)
        weights = StudyLearner(weights).fit([about_centre], SEARCH_PULL / marks.certainty)
    centre = repelled(centre, items, marks) if move else centre
    return Query(graph_of(centre, records_of(query)), weights)


def _squares(search: Judged) -> Floats:
    """A row for each result, and a column for each feature."""
    return np.asarray((search.items.patterns - pattern_of(search.query)) ** 2 @ _SUMS)
