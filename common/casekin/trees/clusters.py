"""Balls as covers: the cluster tree, which needs nothing but a metric."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.compiled import implements
from casekin.trees import search as searching
from casekin.trees.heap import push
from casekin.trees.search import (
    EVERY_ROW,
    UNCOUNTED,
    Neighbours,
    Search,
    Sieve,
    consider,
    distance,
    measure_rows,
    reach,
)
from casekin.trees.splitting import SMALLEST_SHARE
from casekin.trees.tree import Tree

SLACK = 1e-7  # Rounding can break the triangle inequality by about the root of float64's precision.


class Balls(NamedTuple):
    centres: Integers  # A row for each node.
    radii: Floats


@dataclass(frozen=True)
class ClusterTree:
    """Exact neighbours under any metric. Each ball lies inside its parent's."""

    tree: Tree
    covers: Balls

    @classmethod
    def build(
        cls, size: int, measure_from: Callable[[int], Any], *, leaf_size: int = 8
    ) -> ClusterTree:
        """Index rows 0 to `size` - 1. `measure_from(row)` gives the measure with that query."""

        def distances(row: int, others: Integers) -> Floats:
            return measure_rows(measure_from(row), others)

        rows = np.arange(size)
        nodes = [(0, 0, size)]  # Parent, first row, row count.
        centres, radii = [], []
        for node, (_, first, count) in enumerate(nodes):
            members = rows[first : first + count]
            centre, radius, left = _bisect(members, distances) if count else (0, 0.0, 0)
            centres.append(centre)
            radii.append(radius if count <= leaf_size else 0.0)
            if count > leaf_size:
                nodes += [(node, first, left), (node, first + left, count - left)]
        for node in range(len(nodes) - 1, 0, -1):
            parent = nodes[node][0]
            offset = distances(centres[parent], np.array([centres[node]]))[0]
            radii[parent] = max(radii[parent], offset + radii[node])
        parents, firsts, counts = np.array(nodes).T
        return cls(
            Tree.of(parents, firsts, counts, rows), Balls(np.array(centres), np.array(radii))
        )

    def keeping(self, kept: Mask) -> ClusterTree:
        """Eliminate the other inner nodes."""
        tree, nodes = self.tree.keeping(kept)
        return ClusterTree(tree, Balls(self.covers.centres[nodes], self.covers.radii[nodes]))

    def nearest(self, measure: Any, k: int = 10, sieve: Sieve = EVERY_ROW) -> Neighbours:
        search = searching.start(self.tree, k, np.inf, sieve, UNCOUNTED)
        return searching.find(self.covers, None, measure, search)

    def within(self, measure: Any, radius: float, sieve: Sieve = EVERY_ROW) -> Neighbours:
        search = searching.start(self.tree, None, radius, sieve, UNCOUNTED)
        return searching.find(self.covers, None, measure, search)


def _bisect(
    members: Integers, distances: Callable[[int, Integers], Floats]
) -> tuple[int, float, int]:
    """Order the members between two far poles. Return their centre, radius and nearer share."""
    if len(members) == 1:
        return members[0], 0.0, 0
    to_one = distances(members[distances(members[0], members).argmax()], members)
    to_other = distances(members[to_one.argmax()], members)
    centre = members[np.maximum(to_one, to_other).argmin()]
    members[:] = members[np.argsort(to_one - to_other, kind="stable")]
    least = max(1, len(members) // SMALLEST_SHARE)
    left = min(max(int((to_one <= to_other).sum()), least), len(members) - least)
    return centre, float(distances(centre, members).max()), left


@implements(searching.open_node, Balls)
def _open_node(balls: Balls, probe: None, measure: Any, search: Search, node: int) -> None:
    first = search.tree.first_child[node]
    for child in range(first, first + search.tree.child_count[node]):
        radius = balls.radii[child] * (1 + SLACK) + SLACK
        limit = (reach(search) + radius) * (1 + SLACK)
        to_centre = distance(measure, balls.centres[child], limit)
        if to_centre <= limit:
            push(search.frontier, radius - to_centre / (1 + SLACK), child)


@implements(searching.open_leaf, Balls)
def _open_leaf(balls: Balls, probe: None, measure: Any, search: Search, node: int) -> None:
    first = search.tree.first_row[node]
    for row in search.tree.rows[first : first + search.tree.row_count[node]]:
        consider(measure, search, row)
