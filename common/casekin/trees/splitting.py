"""Grow a binary kd tree, and widen it to a fan-out."""

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.compiled import kernel
from casekin.trees.lanes import LANES
from casekin.trees.tree import Tree

SAMPLE_SIZE = 128  # Enough rows to tell which axis varies most.
SMALLEST_SHARE = 8  # No side of a split gets under an eighth, which bounds the depth.


def split_points(points: Floats, weights: Floats, leaf_size: int, fan_out: int) -> Tree:
    """Split on the axis that varies most under `weights`, until leaves are small enough."""
    tree = Tree.of(*_bisect(points, np.asarray(weights, np.float64), leaf_size))
    return tree.keeping(_widen(tree, fan_out))[0] if fan_out > 2 else tree


@kernel
def _bisect(
    points: Floats, weights: Floats, leaf_size: int
) -> tuple[Integers, Integers, Integers, Integers]:
    rows = np.arange(len(points))
    parent, first_row, row_count = [0], [0], [len(points)]
    node = 0
    while node < len(parent):
        first, count = first_row[node], row_count[node]
        if count > leaf_size:
            left = _partition(points, weights, rows[first : first + count], leaf_size)
            for child_first, child_count in ((first, left), (first + left, count - left)):
                parent.append(node)
                first_row.append(child_first)
                row_count.append(child_count)
        node += 1
    return np.array(parent), np.array(first_row), np.array(row_count), rows


@kernel
def _partition(points: Floats, weights: Floats, rows: Integers, leaf_size: int) -> int:
    """Reorder `rows` about a cut, and return how many lie below it."""
    count = len(rows)
    axis, mean = _widest_axis(points, weights, rows[:: max(1, count // SAMPLE_SIZE)])
    values = np.empty(count)
    left = 0
    for i in range(count):
        values[i] = points[rows[i], axis]
        left += values[i] <= mean
    # Cutting at the mean, not the median, keeps a cluster of equal values on one side.
    least = max(1, count // SMALLEST_SHARE)
    left = min(max(left, least), count - least)
    if leaf_size >= LANES and count <= 4 * leaf_size:
        left = min(max(1, round(left / LANES)), (count - 1) // LANES) * LANES  # Fill the tiles.
    _select(values, rows, left)
    return left


@kernel
def _widest_axis(points: Floats, weights: Floats, rows: Integers) -> tuple[int, float]:
    sums, squares = np.zeros(len(weights)), np.zeros(len(weights))
    for row in rows:
        for axis in range(len(weights)):
            value = np.float64(points[row, axis])
            sums[axis] += value
            squares[axis] += value * value
    widest, most = 0, -1.0
    for axis in range(len(weights)):
        variance = (squares[axis] - sums[axis] ** 2 / len(rows)) * weights[axis] ** 2
        if variance > most:
            widest, most = axis, variance
    return widest, sums[widest] / len(rows)


@kernel
def _select(values: Floats, rows: Integers, rank: int) -> None:
    """Hoare's selection, in place. Numba's argpartition is quadratic on equal values."""
    low, high = 0, len(values) - 1
    while low < high:
        pivot, i, j = values[rank], low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                rows[i], rows[j] = rows[j], rows[i]
                i, j = i + 1, j - 1
        low, high = (i if j < rank else low), (j if rank < i else high)


def _widen(tree: Tree, fan_out: int) -> Mask:
    """Choose the nodes to keep, from the leaves up, so that none has over `fan_out` children."""
    kept: Mask = tree.child_count == 0
    width = np.ones(len(kept), np.int64)  # How many children a node would hand to its parent.
    for level in reversed(list(tree.levels())):
        nodes = level.start + np.flatnonzero(tree.child_count[level])
        left = tree.first_child[nodes]
        for _ in range(2):
            crowded = left[width[left] + width[left + 1] > fan_out]
            wider = crowded + (width[crowded + 1] > width[crowded])
            kept[wider], width[wider] = True, 1
        width[nodes] = width[left] + width[left + 1]
    kept[0] = True
    return kept
