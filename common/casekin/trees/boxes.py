"""Boxes as covers: the kd tree, for any distance that a vector bounds from below.

The bound is a weighted Euclidean distance. Boxes and points lie in tiles of sixteen, axis by
axis, in float32.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.compiled import implements, inline, kernel
from casekin.trees import search as searching
from casekin.trees.heap import push
from casekin.trees.lanes import LANES, at_most, lane, larger, load, root, spread
from casekin.trees.search import Search, admits, consider, reach
from casekin.trees.splitting import split_points
from casekin.trees.tree import Tree

LEAF_SIZE = 64
AXES_PER_CHECK = 8  # How often a tile is checked for being out of reach already.
# Rounding to float32 must never prune a neighbour. Both margins are several times its worst case.
RELATIVE_SLACK = 1e-4
SLACK_PER_MAGNITUDE = 1e-6
SMALLEST_SQUARE = 1e-36  # Below this, float32 loses its precision.
LARGEST_LIMIT = 1e18  # Squares beyond this overflow float32, and prove nothing.


class Boxes(NamedTuple):
    first_tile: Integers  # An inner node's place in `low` and `high`; a leaf's in `points`.
    low: Floats
    high: Floats
    points: Floats


class Probe(NamedTuple):
    """A query as the boxes see it."""

    point: Floats
    weights: Floats
    slack: float

    @classmethod
    def of(cls, point: Floats, weights: Floats) -> Probe:
        slack = SLACK_PER_MAGNITUDE * float(np.abs(point) @ weights)
        return cls(point.astype(np.float32), weights.astype(np.float32), slack)


@dataclass(frozen=True)
class BoxTree:
    tree: Tree
    covers: Boxes
    low: Floats  # Each node's box, a row a node.
    high: Floats

    @classmethod
    def build(
        cls, points: Floats, weights: Floats, *, leaf_size: int = LEAF_SIZE, fan_out: int = LANES
    ) -> BoxTree:
        """Index `points`. Any weights can be searched; these are the ones to be fastest at."""
        points = np.ascontiguousarray(points, np.float32)
        tree = split_points(points, weights, leaf_size, fan_out)
        leaf_rows = np.where(tree.child_count == 0, tree.row_count, 0)
        first_tile, tiles = tiled(points, tree.rows, tree.first_row, leaf_rows)
        return cls._assemble(tree, *_enclose(tree, points), first_tile, tiles)

    def keeping(self, kept: Mask) -> BoxTree:
        """Eliminate the other inner nodes. The two trees share their points."""
        tree, nodes = self.tree.keeping(kept)
        first_tile, points = self.covers.first_tile[nodes], self.covers.points
        return self._assemble(tree, self.low[nodes], self.high[nodes], first_tile, points)

    @classmethod
    def _assemble(
        cls, tree: Tree, low: Floats, high: Floats, leaf_tile: Integers, points: Floats
    ) -> BoxTree:
        children = np.arange(len(low), dtype=np.int32), tree.first_child, tree.child_count
        (inner_tile, low_tiles), (_, high_tiles) = tiled(low, *children), tiled(high, *children)
        first_tile = np.where(tree.child_count == 0, leaf_tile, inner_tile)
        return cls(tree, Boxes(first_tile, low_tiles, high_tiles, points), low, high)


def tiled(
    vectors: Floats, order: Integers, firsts: Integers, counts: Integers
) -> tuple[Integers, Floats]:
    """Lay out each node's run of `order` in whole tiles, aligned to cache lines."""
    tile_counts = (counts + LANES - 1) // LANES
    first_tile = np.cumsum(tile_counts) - tile_counts
    shape = int(tile_counts.sum()), vectors.shape[1], LANES
    memory = np.empty(np.prod(shape) + LANES, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % LANES
    tiles = memory[skip : skip - LANES].reshape(shape)
    _fill(tiles, first_tile, vectors, order, firsts, counts)
    return first_tile, tiles


@kernel
def _fill(
    tiles: Floats,
    first_tile: Integers,
    vectors: Floats,
    order: Integers,
    firsts: Integers,
    counts: Integers,
) -> None:
    for node in range(len(counts)):
        for place in range((counts[node] + LANES - 1) // LANES * LANES):
            # Spare lanes repeat the last vector, so they never keep a tile in reach.
            source = order[firsts[node] + min(place, counts[node] - 1)]
            tile, lane = first_tile[node] + place // LANES, place % LANES
            for axis in range(vectors.shape[1]):
                tiles[tile, axis, lane] = vectors[source, axis]


@kernel
def _enclose(tree: Tree, points: Floats) -> tuple[Floats, Floats]:
    shape = len(tree.parent), points.shape[1]
    low, high = np.full(shape, np.inf, np.float32), np.full(shape, -np.inf, np.float32)
    for node in range(shape[0] - 1, -1, -1):
        if tree.child_count[node] == 0:
            for row in tree.rows[tree.first_row[node] :][: tree.row_count[node]]:
                _stretch(low[node], high[node], points[row], points[row])
        _stretch(low[tree.parent[node]], high[tree.parent[node]], low[node], high[node])
    return low, high


@inline
def _stretch(low: Floats, high: Floats, other_low: Floats, other_high: Floats) -> None:
    for axis in range(len(low)):
        low[axis] = min(low[axis], other_low[axis])
        high[axis] = max(high[axis], other_high[axis])


@inline
def _limit(probe: Probe, search: Search) -> float:
    limit = reach(search) * (1 + RELATIVE_SLACK) + probe.slack
    return limit if limit < LARGEST_LIMIT else np.inf


@inline
def _test(low: Floats, high: Floats | None, tile: int, probe: Probe, limit: float) -> Any:
    """Return which of a tile's boxes (or points, without `high`) pass, and their bounds."""
    squares = zero = spread(0.0)
    limits, axis, passed = spread(limit * limit + SMALLEST_SQUARE), 0, 1
    while passed and axis < len(probe.point):
        for _ in range(min(AXES_PER_CHECK, len(probe.point) - axis)):
            query = spread(probe.point[np.uint64(axis)])
            gap = load(low, tile, axis) - query
            if high is not None:
                gap = larger(larger(gap, query - load(high, tile, axis)), zero)
            gap = gap * spread(probe.weights[np.uint64(axis)])
            squares = squares + gap * gap
            axis += 1
        passed = at_most(squares, limits)
    return passed, root(squares)


@implements(searching.open_node, Boxes)
def _open_node(boxes: Boxes, probe: Probe, measure: Any, search: Search, node: int) -> None:
    first, count = search.tree.first_child[node], search.tree.child_count[node]
    limit = _limit(probe, search)
    for done in range(0, count, LANES):
        tile = boxes.first_tile[node] + done // LANES
        passed, bounds = _test(boxes.low, boxes.high, tile, probe, limit)
        for i in range(min(LANES, count - done) if passed else 0):
            if passed >> i & 1:
                bound = (min(lane(bounds, i), LARGEST_LIMIT) - probe.slack) / (1 + RELATIVE_SLACK)
                push(search.frontier, -bound, first + done + i)


@implements(searching.open_leaf, Boxes)
def _open_leaf(boxes: Boxes, probe: Probe, measure: Any, search: Search, node: int) -> None:
    first, count = search.tree.first_row[node], search.tree.row_count[node]
    for done in range(0, count, LANES):
        rows = search.tree.rows[first + done : first + min(done + LANES, count)]
        if len(search.sieve.allowed) and not _admits_any(search, rows):
            continue
        tile = boxes.first_tile[node] + done // LANES
        passed, bounds = _test(boxes.points, None, tile, probe, _limit(probe, search))
        for i in range(len(rows) if passed else 0):
            if passed >> i & 1 and not lane(bounds, i) > _limit(probe, search):
                consider(measure, search, rows[i])


@inline
def _admits_any(search: Search, rows: Integers) -> bool:
    for row in rows:  # noqa: SIM110 - numba cannot compile any() over a generator.
        if admits(search.sieve, row):
            return True
    return False
