"""The shape of a tree, whatever covers its nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from casekin.arrays import Integers, Mask


class Tree(NamedTuple):
    """Nodes in breadth-first order, so that siblings are adjacent. The root is node 0.

    A node holds `rows[first_row : first_row + row_count]`. A leaf has no children.
    """

    parent: Integers
    first_child: Integers
    child_count: Integers
    first_row: Integers
    row_count: Integers
    rows: Integers

    @classmethod
    def of(cls, parent: Integers, first_row: Integers, row_count: Integers, rows: Integers) -> Tree:
        """Complete a tree whose nodes are already in breadth-first order."""
        child_count = np.bincount(parent[1:], minlength=len(parent))
        first_child = 1 + np.cumsum(child_count) - child_count
        columns = (parent, first_child, child_count, first_row, row_count, rows)
        return cls(*(np.ascontiguousarray(column, np.int32) for column in columns))

    def levels(self) -> Iterator[slice]:
        """Yield the nodes of each depth, from the root down."""
        start, stop = 0, 1
        while start < stop:
            yield slice(start, stop)
            start, stop = stop, stop + int(self.child_count[start:stop].sum())

    def keeping(self, kept: Mask) -> tuple[Tree, Integers]:
        """Eliminate the other nodes, handing their children up. The root and leaves must stay.

        Also returns each remaining node's number in this tree.
        """
        ancestor = np.zeros_like(self.parent)
        depth = np.zeros_like(self.parent)
        for level in list(self.levels())[1:]:
            parent = self.parent[level]
            ancestor[level] = np.where(kept[parent], parent, ancestor[parent])
            depth[level] = depth[ancestor[level]] + 1
        nodes = np.flatnonzero(kept)
        nodes = nodes[np.lexsort((self.first_row[nodes], depth[nodes]))]
        renumbered = np.zeros_like(self.parent)
        renumbered[nodes] = np.arange(len(nodes))
        parents = renumbered[ancestor[nodes]]
        return Tree.of(parents, self.first_row[nodes], self.row_count[nodes], self.rows), nodes
