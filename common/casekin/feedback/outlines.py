"""Feedback on outlines: a matrix over the leading modes, or weights on a part's points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from casekin.arrays import Complex, Floats
from casekin.feedback.learning import Judged, Pairs, Terms, learn_diagonal, learn_matrix
from casekin.feedback.movement import moved_towards, repelled
from casekin.outlines.procrustes import align, as_shapes, as_vectors, preshapes
from casekin.outlines.space import OutlineSpace
from casekin.trees.points import KDTree
from casekin.trees.search import EVERY_ROW, Neighbours, Sieve

MODES = 32
EVENING = 0.5  # A profile starts with the modes' spreads this far towards equal.
PROFILE_PULL = 8.0
PART_PULL = 0.5
SEARCH_PULL = 0.3


@dataclass(frozen=True)
class WholeLearner:
    """Learns a matrix W, and a gain by which a query is first moved away from the average shape.

    The neighbours of an unusual outline mostly lie on its ordinary side, and the gain corrects
    for that. Both are stored on the embedded coordinates, so they outlive a change of modes.
    """

    space: OutlineSpace

    @cached_property
    def default(self) -> Floats:
        return _packed(self.space.frame.axes.T, self.space.frame.centre, 0)

    def fit(self, searches: Sequence[Judged]) -> Floats:
        centre, axes = self.space.frame.centre, self.space.frame.axes[:, :MODES]
        scores = self.space.vectors[:: max(1, len(self.space.vectors) // 5000)] @ axes
        spreads = scores.std(axis=0)
        scales = np.maximum(spreads / max(spreads[0], 1e-12), 1e-3) ** -EVENING
        differences = np.vstack([as_vectors(s.items - s.query) for s in searches]) @ axes * scales
        queries = (as_vectors(np.array([s.query for s in searches])) - centre) @ axes * scales
        each = queries.repeat([len(search.items) for search in searches], axis=0)
        matrix, gain = learn_matrix(differences, each, Pairs.of(searches), PROFILE_PULL)
        # Scaled so that distances stay about as large as they were.
        new_spreads = (scores * scales @ matrix.T).std(axis=0)
        size = np.linalg.norm(spreads) / max(float(np.linalg.norm(new_spreads)), 1e-12)
        return _packed(size * matrix * scales @ axes.T, centre, gain)

    def distances(self, profile: Floats, search: Judged) -> Floats:
        gaps = as_vectors(search.items) @ matrix_of(profile).T - _placed(profile, search.query)
        return np.asarray(np.linalg.norm(gaps, axis=1))


def _packed(matrix: Floats, centre: Floats, gain: float) -> Floats:
    """The matrix, with the centre as a last row, and the gain in a last column."""
    return np.column_stack([np.vstack([matrix, centre]), np.full(len(matrix) + 1, gain)])


def matrix_of(profile: Floats) -> Floats:
    return profile[:-1, :-1]


def _placed(profile: Floats, query: Complex) -> Floats:
    point, centre, gain = as_vectors(query), profile[-1, :-1], profile[0, -1]
    return np.asarray(matrix_of(profile) @ (point + gain * (point - centre)))


@dataclass(frozen=True)
class PartLearner:
    """A factor for each point, from the judgements made on parts."""

    default: Floats

    def fit(self, searches: Sequence[Judged]) -> Floats:
        squares = np.vstack([_part_squares(search, self.default) for search in searches])
        terms = Terms(squares, np.arange(len(squares)))
        return learn_diagonal(terms, Pairs.of(searches), self.default, PART_PULL)

    def distances(self, factors: Floats, search: Judged) -> Floats:
        return np.asarray(np.sqrt(_part_squares(search, factors) @ factors**2))


class View:
    """A collection as a profile's matrix sees it, with a tree of its own."""

    def __init__(self, space: OutlineSpace, profile: Floats):
        self.profile, self.matrix = profile, matrix_of(profile)
        self.tree = KDTree(space.vectors @ self.matrix.T, copy=False)

    def search(
        self,
        query: Complex,
        marks: Judged | None,
        k: int | None,
        radius: float = np.inf,
        sieve: Sieve = EVERY_ROW,
        *,
        move: bool = True,
        reweigh: bool = True,
    ) -> Neighbours:
        point = _placed(self.profile, query)
        if marks is None:
            return self.tree.search(point, k, radius, None, sieve)
        items = as_vectors(marks.items) @ self.matrix.T
        point, weights = refined_vector(point, items, marks, move, reweigh)
        return self.tree.search(point, k, radius, weights, sieve)


def refined_vector(
    point: Floats, items: Floats, marks: Judged, move: bool = True, reweigh: bool = True
) -> tuple[Floats, Floats]:
    """Move a query towards the relevant results and away from the others, and weigh its axes."""
    centre = moved_towards(point, items, marks) if move else point
    weights: Floats = np.ones(len(point))
    if reweigh and marks.is_telling:
        terms = Terms((items - centre) ** 2, np.arange(len(items)))
        weights = learn_diagonal(terms, Pairs.of([marks]), weights, SEARCH_PULL / marks.certainty)
    return repelled(centre, items, marks) if move else centre, weights


def refined_part(
    query: Complex, marks: Judged, weights: Floats, *, in_place: bool
) -> tuple[Complex, Floats]:
    """The same for a part, whose results are first laid over it."""
    own = query if in_place else preshapes(query, weights)
    laid = marks.items if in_place else align(preshapes(marks.items, weights), own, weights)
    items = as_vectors(laid)
    centre = moved_towards(as_vectors(own), items, marks)
    if marks.is_telling:
        terms = Terms(abs(as_shapes(items - centre)) ** 2, np.arange(len(items)))
        weights = learn_diagonal(terms, Pairs.of([marks]), weights, SEARCH_PULL / marks.certainty)
    return as_shapes(repelled(centre, items, marks)), weights


def heat_along_outline(profile: Floats, space: OutlineSpace) -> Floats:
    """How much of the profile's distances arises at each point, against the default's."""
    deviations = space.vectors[:: max(1, len(space.vectors) // 2000)] - space.frame.centre
    matrix = matrix_of(profile)
    pulls = abs(as_shapes(deviations @ matrix.T @ matrix)) * abs(as_shapes(deviations))
    heat = pulls.mean(axis=0) / np.maximum((abs(as_shapes(deviations)) ** 2).mean(axis=0), 1e-18)
    return np.asarray(heat / heat.mean())


def _part_squares(search: Judged, factors: Floats) -> Floats:
    assert search.part is not None
    weights = search.part * factors
    own = preshapes(search.query, weights)
    laid = align(preshapes(search.items, weights), own, weights)
    return np.asarray((abs(laid - own) * search.part) ** 2)
