"""Exact search among a collection's outlines."""

from functools import cached_property

import numpy as np

from casekin.api.outlines import Distance
from casekin.arrays import Complex, Floats
from casekin.errors import InputError
from casekin.outlines.procrustes import as_vectors, preshapes, turns_onto
from casekin.outlines.scan import Procrustes, ShapeTiles
from casekin.trees import search as searching
from casekin.trees.frames import Frame
from casekin.trees.points import KDTree
from casekin.trees.search import EVERY_ROW, UNCOUNTED, Neighbours, Sieve
from casekin.trees.tree import Tree

TRUSTED_RADIUS = 0.5  # The embedding bounds the true distance out to here, for any steep query.
STEEPEST_QUERY = 1.5  # The tangent of its angle to the mean.


class OutlineSpace:
    def __init__(self, outlines: Complex, mean: Complex):
        self.mean = mean
        self.shapes = self.embed(outlines)
        self.vectors = as_vectors(self.shapes)

    def embed(self, outlines: Complex) -> Complex:
        shapes = preshapes(outlines)
        shapes *= turns_onto(shapes, self.mean)[..., None]
        return shapes

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.vectors, copy=False)

    @cached_property
    def frame(self) -> Frame:
        """The principal modes of variation."""
        return Frame.principal(self.vectors)

    @cached_property
    def _columns(self) -> tuple[ShapeTiles, Tree]:
        return ShapeTiles.of(self.shapes)

    def search(
        self,
        query: Complex,
        k: int | None = 10,
        radius: float = np.inf,
        distance: Distance = "procrustes",
        weights: Floats | None = None,
        in_place: bool = False,
        sieve: Sieve = EVERY_ROW,
    ) -> Neighbours:
        """Search by an embedded query. Weights select a part, which is compared by itself.

        With `in_place`, or the embedded distance, the part is compared as it sits in the whole.
        """
        if distance == "embedded":
            scales = None if weights is None else weights.repeat(2)
            return self.tree.search(as_vectors(query), k, radius, scales, sieve)
        if weights is not None and len(np.unique(query[weights > 0])) < 3 - 2 * in_place:
            raise InputError("A part needs at least three distinct points.")
        measure = Procrustes.of(self.shapes, query, weights, is_local=not in_place)
        if weights is None and (shrink := self._shrink(query)):
            trusted = min(radius, TRUSTED_RADIUS)
            found = self.tree.search(as_vectors(query), k, trusted, None, sieve, measure, shrink)
            if radius <= TRUSTED_RADIUS or len(found.rows) == k:
                return found
        columns, tree = self._columns
        search = searching.start(tree, k, radius, sieve, UNCOUNTED)
        return searching.find(columns, None, measure, search)

    def _shrink(self, query: Complex) -> float | None:
        """A factor that takes the embedded distance e below the true one, d, within the radius.

        Both outlines face the mean, so the turn between them has a sine of at most t d / c, where
        t is the query's tangent and c = 1 - d²/2. Hence e² <= d² (1 + 2 t² / c).
        """
        cosine = abs(np.vdot(self.mean, query))
        if cosine**2 * (1 + STEEPEST_QUERY**2) < 1:
            return None
        return float((1 + 2 * max(0, 1 / cosine**2 - 1) / (1 - TRUSTED_RADIUS**2 / 2)) ** -0.5)
