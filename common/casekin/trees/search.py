"""The one search that every tree and every distance shares.

A *measure* is a named tuple that holds a query and the stored items, and implements `distance`.
*Covers* bound that distance from below for whole nodes, and implement `open_node` and
`open_leaf`. Numba compiles the search once for each pairing of the two.
"""

from typing import Any, NamedTuple

import numpy as np

from casekin.arrays import Floats, Integers, Mask
from casekin.compiled import inline, kernel
from casekin.errors import InputError
from casekin.trees.heap import Heap, lower, outranks, pop, push
from casekin.trees.tree import Tree


class Sieve(NamedTuple):
    """Which rows may be results. An empty array restricts nothing."""

    allowed: Mask = np.empty(0, np.bool_)
    groups: Integers = np.empty(0, np.int64)  # Only the nearest row of a group is a result.
    barred_group: int = -1


EVERY_ROW = Sieve()
UNCOUNTED = np.empty(0, np.int64)


class Search(NamedTuple):
    """The state of one search."""

    tree: Tree
    sieve: Sieve
    radius: float
    frontier: Heap  # Nodes yet to open, by their negated bounds.
    found: Heap  # The best rows so far, farthest on top. Its capacity is k.
    passes: Integers  # Unless empty, counts how often each node passes its test.


class Neighbours(NamedTuple):
    """Results, ranked by (distance, row)."""

    distances: Floats
    rows: Integers


def distance(measure: Any, row: int, limit: float) -> float:
    """Return the query's distance to a row, or any value above `limit` if it is farther."""
    raise NotImplementedError


def open_node(covers: Any, probe: Any, measure: Any, search: Search, node: int) -> None:
    """Test a node's children, and put those in reach on the frontier."""
    raise NotImplementedError


def open_leaf(covers: Any, probe: Any, measure: Any, search: Search, node: int) -> None:
    """Call `consider` on each of a leaf's rows that may be in reach."""
    raise NotImplementedError


@inline
def reach(search: Search) -> float:
    """Return the distance beyond which no row can still be a result."""
    found = search.found
    return found.priorities[0] if found.size[0] == len(found.items) else search.radius


@inline
def admits(sieve: Sieve, row: int) -> bool:
    if len(sieve.allowed) and not sieve.allowed[row]:
        return False
    return len(sieve.groups) == 0 or bool(sieve.groups[row] != sieve.barred_group)


@inline
def consider(measure: Any, search: Search, row: int) -> None:
    """Keep a row if it is among the best so far."""
    found, groups = search.found, search.sieve.groups
    if not admits(search.sieve, row):
        return
    limit = reach(search)
    value = distance(measure, row, limit)
    if value > limit:
        return
    rival = 0 if found.size[0] == len(found.items) else -1
    if len(groups):
        for slot in range(found.size[0]):
            if groups[found.items[slot]] == groups[row]:
                rival = slot
    if rival < 0:
        push(found, value, row)
    elif outranks(found, rival, value, row):
        lower(found, rival, value, row)


@inline
def run(covers: Any, probe: Any, measure: Any, search: Search) -> int:
    """Open nodes, nearest first. Leave the results sorted in `found`, and return their number."""
    frontier, found = search.frontier, search.found
    frontier.size[0] = found.size[0] = 0
    push(frontier, 0.0, 0)
    while frontier.size[0]:
        negated_bound, node = pop(frontier)
        if -negated_bound > reach(search):
            break
        if len(search.passes):
            search.passes[node] += 1
        if search.tree.child_count[node]:
            open_node(covers, probe, measure, search, node)
        else:
            open_leaf(covers, probe, measure, search, node)
    count = int(found.size[0])
    for slot in range(count - 1, -1, -1):
        found.priorities[slot], found.items[slot] = pop(found)
    return count


@kernel
def _run(covers: Any, probe: Any, measure: Any, search: Search) -> int:
    return run(covers, probe, measure, search)


@kernel
def measure_rows(measure: Any, rows: Integers) -> Floats:
    """Return the query's exact distance to each of these rows."""
    distances = np.empty(len(rows))
    for i in range(len(rows)):
        distances[i] = distance(measure, rows[i], np.inf)
    return distances


def start(tree: Tree, k: int | None, radius: float, sieve: Sieve, passes: Integers) -> Search:
    """Check a search's arguments, which kernels take on trust, and set aside its memory."""
    if k is not None and k < 1:
        raise InputError(f"k must be at least 1, not {k}.")
    if not radius >= 0:
        raise InputError(f"The radius must be zero or more, not {radius}.")
    size = len(tree.rows)
    if not {len(sieve.allowed), len(sieve.groups)} <= {0, size}:
        raise InputError(f"A filter needs one value for each of the {size} rows.")
    capacity = max(1, size if k is None else min(k, size))
    frontier, found = Heap.empty(len(tree.parent)), Heap.empty(capacity)
    return Search(tree, sieve, float(radius), frontier, found, passes)


def find(covers: Any, probe: Any, measure: Any, search: Search) -> Neighbours:
    count = _run(covers, probe, measure, search)
    return Neighbours(search.found.priorities[:count].copy(), search.found.items[:count].copy())
