"""Feedback on studies: diagonal weights on the graph's features, and more examples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from casekin.arrays import Floats
from casekin.feedback.learning import Judged, Pairs, Terms, learn_diagonal
from casekin.graphs.distance import EditDistance
from casekin.graphs.edits import Edits, organs_and_edges
from casekin.graphs.layout import Graph
from casekin.graphs.spaces import Query
from casekin.graphs.weights import DEFAULT_WEIGHTS, FEATURES, GROUPS, Weights

PROFILE_PULL = 0.15
SEARCH_PULL = 0.25
MOST_SEARCHES = 1000  # More do not change so few weights, and take ever longer.
QUERY_SHARE = 1.5  # Against 1 for each relevant result.
MOST_EXAMPLES = 4  # Each costs a search's time, so the nearest relevant results stand for all.
# A weight may move by itself, or with its whole group.
TIES = np.column_stack(
    [np.eye(len(FEATURES)), *(2.0 * np.isin(FEATURES, group) for group in GROUPS.values())]
)


@dataclass(frozen=True)
class StudyLearner:
    start: Weights = DEFAULT_WEIGHTS

    @property
    def default(self) -> Floats:
        return self.start.by_feature()

    def fit(self, searches: Sequence[Judged], pull: float | None = None, rounds: int = 2) -> Floats:
        """The pairing of lesions depends on the weights, so the two are found in turn."""
        searches = searches[:: math.ceil(len(searches) / MOST_SEARCHES)]
        weights, pairs = self.default, Pairs.of(searches)
        for _ in range(rounds):
            terms = _terms(searches, Weights.of(weights))
            weights = learn_diagonal(terms, pairs, self.default, pull or PROFILE_PULL, TIES)
        return np.asarray(weights * np.linalg.norm(self.default) / np.linalg.norm(weights))

    def distances(self, weights: Floats, search: Judged) -> Floats:
        return EditDistance.of(search.items, [search.query], Weights.of(weights)).to_all()


def refined(
    query: Graph, marks: Judged, weights: Weights, *, move: bool = True, reweigh: bool = True
) -> Query:
    """Reweigh by the marks, and let the relevant results join the query as examples."""
    learner = StudyLearner(weights)
    if reweigh and marks.is_telling:
        weights = Weights.of(learner.fit([marks], SEARCH_PULL / marks.certainty, rounds=1))
    elif reweigh and not marks.relevant.any():
        weights = _stressing_differences(marks, weights)
    rows = np.flatnonzero(marks.relevant & move)
    rows = rows[np.argsort(learner.distances(weights.by_feature(), marks)[rows])][:MOST_EXAMPLES]
    return Query([query, *map(marks.items.graph, rows)], weights, [QUERY_SHARE] + [1.0] * len(rows))


def _stressing_differences(marks: Judged, weights: Weights) -> Weights:
    """With nothing relevant to compare with, raise what sets the rejected results apart."""
    start = weights.by_feature()
    shares = np.asarray(_terms([marks], weights).squares.sum(axis=0)) * start**2
    return Weights.of(start * (1 + np.sqrt(shares / max(shares.max(), 1e-12))))


def _terms(searches: Sequence[Judged], weights: Weights) -> Terms:
    """Each judged distance as the squared differences of its organs, edges and lesions."""
    edits = [Edits.of(search.query, search.items, weights) for search in searches]
    firsts = np.cumsum([0, *(len(one.anatomy) for one in edits)])
    items = np.arange(firsts[-1])
    pairs = np.concatenate(
        [first + one.pairs[:, 0] for first, one in zip(firsts, edits, strict=False)]
    )
    organs, organ_edges = organs_and_edges(np.vstack([one.anatomy for one in edits]))
    vertices = np.vstack([one.vertices for one in edits])[:, None]
    blocks = (
        (organs, items),
        (organ_edges, items),
        (vertices, pairs),
        (np.vstack([one.edges for one in edits]), pairs),
    )
    squares = [terms.reshape(-1, terms.shape[2]) ** 2 for terms, _ in blocks]
    owners = np.concatenate([own.repeat(terms.shape[1]) for terms, own in blocks])
    if len(searches) == 1:  # A sparse array takes longer to make than so few terms take to use.
        return Terms(linalg.block_diag(*squares), owners)
    return Terms(sparse.block_diag([*map(sparse.csr_array, squares)], "csr"), owners)
