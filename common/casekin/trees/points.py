"""Euclidean search over plain vectors."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from casekin.arrays import Array, Floats, Integers
from casekin.compiled import implements, kernel
from casekin.errors import InputError
from casekin.trees import search as searching
from casekin.trees.adaptation import Adaptation, adapt
from casekin.trees.boxes import SLACK_PER_MAGNITUDE, Boxes, BoxTree, Probe
from casekin.trees.frames import Frame
from casekin.trees.lanes import LANES
from casekin.trees.search import EVERY_ROW, UNCOUNTED, Neighbours, Search, Sieve, run

LEAF_SIZE = 128  # A point is much cheaper to test than a graph, so leaves are larger.
LARGEST_VALUE = 1e30  # Boxes are float32.
QUERIES_PER_THREAD = 64  # Fewer do not repay starting a thread.


class Euclidean(NamedTuple):
    points: Floats
    query: Floats
    weights: Floats


@implements(searching.distance, Euclidean)
def _distance(measure: Euclidean, row: int, limit: float) -> float:
    point, total = measure.points[row], 0.0
    for axis in range(len(point)):
        total += ((point[axis] - measure.query[axis]) * measure.weights[axis]) ** 2
    return float(np.sqrt(total))


def checked(values: ArrayLike, name: str) -> Floats:
    array = np.ascontiguousarray(values, np.float64)
    if array.size and not -LARGEST_VALUE < array.min() <= array.max() < LARGEST_VALUE:
        raise InputError(f"The {name} must be finite, not NaN, and within ±{LARGEST_VALUE:g}.")
    return array


class KDTree:
    """Exact Euclidean neighbours, under any weights on the coordinates.

    Ties go to the lower index. Unweighted and weighted queries each have their own tree,
    built by the first query that needs it.
    """

    def __init__(
        self,
        points: ArrayLike,
        *,
        leaf_size: int = LEAF_SIZE,
        fan_out: int = LANES,
        copy: bool = True,
    ):
        self.points = checked(np.array(points, np.float64) if copy else points, "points")
        if self.points.ndim != 2 or self.points.shape[1] == 0:
            raise InputError(f"The points must have shape (n, axes), not {self.points.shape}.")
        if leaf_size < 1 or fan_out < 2:
            raise InputError("leaf_size must be at least 1, and fan_out at least 2.")
        self._layout = {"leaf_size": leaf_size, "fan_out": fan_out}
        self._ones = np.ones(self.points.shape[1])

    def nearest(
        self, queries: ArrayLike, k: int = 10, weights: ArrayLike | None = None, workers: int = -1
    ) -> tuple[Floats, Integers]:
        """Return `(distances, indices)` of the k nearest points, shaped like SciPy's.

        `weights` multiply the coordinate differences: one row for all queries, or a row each.
        Missing neighbours have infinite distance and index n. `workers=-1` uses every core.
        """
        asked = checked(queries, "queries")
        boxes, arrays = self._prepare(asked, weights)
        count = len(arrays[0])
        search = searching.start(boxes.tree, k, np.inf, EVERY_ROW, UNCOUNTED)
        distances, rows = np.full((count, k), np.inf), np.full((count, k), len(self.points))

        def fill(part: slice, search: Search) -> None:
            parts: list[Array] = [array[part] for array in (*arrays, distances, rows)]
            _search_each(boxes.covers, search, self.points, *parts)

        threads = min(workers if workers > 0 else os.cpu_count() or 1, count // QUERIES_PER_THREAD)
        if threads <= 1:
            fill(slice(None), search)
        else:
            parts = [slice(i, i + QUERIES_PER_THREAD) for i in range(0, count, QUERIES_PER_THREAD)]
            fresh = (searching.start(boxes.tree, k, np.inf, EVERY_ROW, UNCOUNTED) for _ in parts)
            with ThreadPoolExecutor(threads) as pool:
                list(pool.map(fill, parts, fresh))
        shape = asked.shape[:-1] + ((k,) if k > 1 else ())
        return distances.reshape(shape), rows.reshape(shape)

    def within(
        self, query: ArrayLike, radius: float, weights: ArrayLike | None = None
    ) -> tuple[Floats, Integers]:
        """Return `(distances, indices)` of every point within `radius` of one query."""
        asked = checked(query, "query")
        if asked.ndim != 1:
            raise InputError(f"A range query takes one point, not shape {asked.shape}.")
        return self.search(asked, None, radius, weights)

    def search(
        self,
        query: Floats,
        k: int | None,
        radius: float = np.inf,
        weights: ArrayLike | None = None,
        sieve: Sieve = EVERY_ROW,
        measure: Any = None,
        shrink: float = 1.0,
    ) -> Neighbours:
        """One query, in full generality.

        With a `measure`, it ranks by that, which `shrink` times the distance here must not exceed.
        """
        boxes, (queries, scales, placed, placed_scales) = self._prepare(query, weights)
        probe = Probe.of(placed[0], placed_scales[0] * shrink)
        search = searching.start(boxes.tree, k, radius, sieve, UNCOUNTED)
        exact = Euclidean(self.points, queries[0], scales[0]) if measure is None else measure
        return searching.find(boxes.covers, probe, exact, search)

    def adapt(self, queries: Floats, k: int = 10) -> Adaptation:
        """Adapt the unweighted tree to queries like these, if half of them confirm the gain."""
        frame, boxes = self._rotated

        def prepared(query: Floats) -> tuple[Probe, Euclidean]:
            probe = Probe.of(frame.place(query[None])[0], self._ones)
            return probe, Euclidean(self.points, query, self._ones)

        asked = [*map(prepared, checked(queries, "queries"))]
        adapted, outcome = adapt(boxes, asked, k)
        self._rotated = frame, adapted
        return outcome

    def _prepare(
        self, queries: Floats, weights: ArrayLike | None
    ) -> tuple[BoxTree, tuple[Floats, Floats, Floats, Floats]]:
        """Choose the tree, and give queries and weights along the points' axes and the tree's."""
        axes = len(self._ones)
        given = self._ones if weights is None else np.abs(checked(weights, "weights"))
        if queries.shape[-1] != axes or given.shape not in ((axes,), queries.shape):
            raise InputError(f"Each query, and each row of weights, needs {axes} coordinates.")
        scales: Floats = np.empty(queries.shape)
        scales[...] = given
        queries, scales = queries.reshape(-1, axes), scales.reshape(-1, axes)
        frame, boxes = self._rotated if weights is None else self._unrotated
        placed_scales = scales if weights is None else scales @ frame.axes
        return boxes, (queries, scales, frame.place(queries), placed_scales)

    @cached_property
    def _rotated(self) -> tuple[Frame, BoxTree]:
        return self._build(Frame.principal(self.points))

    @cached_property
    def _unrotated(self) -> tuple[Frame, BoxTree]:
        return self._build(Frame.reordered(self.points))

    def _build(self, frame: Frame) -> tuple[Frame, BoxTree]:
        return frame, BoxTree.build(frame.place_all(self.points), self._ones, **self._layout)


@kernel
def _search_each(
    boxes: Boxes,
    search: Search,
    points: Floats,
    queries: Floats,
    weights: Floats,
    placed_queries: Floats,
    placed_weights: Floats,
    distances: Floats,
    rows: Integers,
) -> None:
    axes = points.shape[1]
    point, scales = np.empty(axes, np.float32), np.empty(axes, np.float32)
    for i in range(len(queries)):
        slack = 0.0
        for axis in range(axes):
            point[axis], scales[axis] = placed_queries[i, axis], placed_weights[i, axis]
            slack += SLACK_PER_MAGNITUDE * abs(placed_queries[i, axis]) * placed_weights[i, axis]
        probe = Probe(point, scales, slack)
        for rank in range(run(boxes, probe, Euclidean(points, queries[i], weights[i]), search)):
            distances[i, rank] = search.found.priorities[rank]
            rows[i, rank] = search.found.items[rank]
