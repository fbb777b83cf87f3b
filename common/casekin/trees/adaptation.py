"""Eliminate the nodes that queries pass too often to be worth testing.

`passes` counts, for each node, the training queries that passed its test. Every query passes
the root. The two strategies return a mask of the nodes to keep.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.trees import search as searching
from casekin.trees.boxes import BoxTree
from casekin.trees.clusters import ClusterTree
from casekin.trees.search import EVERY_ROW
from casekin.trees.tree import Tree

Query = tuple[Any, Any]  # A probe and a measure.


@dataclass(frozen=True)
class Adaptation:
    """Mean node tests of the held-out queries."""

    tests_before: float
    tests_after: float

    @property
    def confirmed(self) -> bool:
        return self.tests_after < self.tests_before


def adapt[Covered: (BoxTree, ClusterTree)](
    covered: Covered, queries: Sequence[Query], k: int
) -> tuple[Covered, Adaptation]:
    """Adapt to every other query, and keep the result only if the rest confirm it."""
    training, held_out = queries[::2], queries[1::2]
    adapted = covered.keeping(optimal(covered.tree, count_passes(covered, training, k)))
    outcome = Adaptation(node_tests(covered, held_out, k), node_tests(adapted, held_out, k))
    return (adapted if outcome.confirmed else covered), outcome


def count_passes[Covered: (BoxTree, ClusterTree)](
    covered: Covered, queries: Sequence[Query], k: int | None, radius: float = np.inf
) -> Integers:
    passes = np.zeros(len(covered.tree.parent), np.int64)
    search = searching.start(covered.tree, k, radius, EVERY_ROW, passes)
    for probe, measure in queries:
        searching.find(covered.covers, probe, measure, search)
    return passes


def node_tests[Covered: (BoxTree, ClusterTree)](
    covered: Covered, queries: Sequence[Query], k: int | None, radius: float = np.inf
) -> float:
    """Run the queries, and return their mean number of node tests."""
    return cost(covered.tree, count_passes(covered, queries, k, radius))


def cost(tree: Tree, passes: Integers) -> float:
    """A query tests the root, and the children of each node that it passes."""
    return 1 + float(passes @ tree.child_count) / max(1, int(passes[0]))


def greedy(tree: Tree, passes: Integers) -> Mask:
    """From the root down, eliminate each node whose removal alone lowers the cost."""
    kept = np.ones(len(passes), np.bool_)
    above = passes.copy()  # Passes of the nearest kept node at or above each node.
    for level in list(tree.levels())[1:]:
        parent, children = above[tree.parent[level]], tree.child_count[level]
        kept[level] = (children == 0) | (passes[level] * children <= parent * (children - 1))
        above[level] = np.where(kept[level], passes[level], parent)
    return kept


def optimal(tree: Tree, passes: Integers) -> Mask:
    """Find the cheapest of all eliminations, by dynamic programming over (node, kept ancestor)."""
    levels = list(tree.levels())
    # For the nodes of each depth, a column for each ancestor: how often that ancestor passes.
    ancestors = [np.empty((1, 0), np.int64)]
    for depth, level in enumerate(levels[1:]):
        parent = tree.parent[level]
        inherited = ancestors[-1][parent - levels[depth].start]
        ancestors.append(np.column_stack([inherited, passes[parent]]))

    keeps: dict[int, Mask] = {}
    best = np.empty((0, len(levels)), np.int64)
    for depth in range(len(levels) - 1, 0, -1):
        level = levels[depth]
        inner = tree.child_count[level] > 0
        below = np.zeros((len(inner), depth + 1), np.int64)
        below[inner] = np.add.reduceat(best, tree.first_child[level][inner] - level.stop)
        if_kept, if_eliminated = ancestors[depth] + below[:, -1:], below[:, :-1]
        keeps[depth] = (if_kept <= if_eliminated) | ~inner[:, None]
        best = np.where(keeps[depth], if_kept, if_eliminated)

    kept = np.ones(len(passes), np.bool_)
    kept_depth = np.zeros(len(passes), np.int64)  # Of the nearest kept node at or above.
    for depth, level in enumerate(levels[1:], start=1):
        ancestor = kept_depth[tree.parent[level]]
        kept[level] = keeps[depth][np.arange(len(ancestor)), ancestor]
        kept_depth[level] = np.where(kept[level], depth, ancestor)
    return kept


def intrinsic_dimension(neighbour_distances: Sequence[Floats]) -> float | None:
    """Estimate it by maximum likelihood, from how fast each query's sorted distances grow."""
    positive = [row[row > 0] for row in neighbour_distances]
    growth = [np.log(row[-1] / row[:-1]) for row in positive if len(row) > 1]
    total = sum(float(row.sum()) for row in growth)
    return sum(map(len, growth)) / total if total > 0 else None
