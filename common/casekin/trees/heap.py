"""A max-heap of (priority, item) pairs in arrays that the caller owns."""

from typing import NamedTuple

import numpy as np

from casekin.arrays import Floats, Integers
from casekin.compiled import inline


class Heap(NamedTuple):
    priorities: Floats
    items: Integers
    size: Integers  # One number, in an array so that kernels can change it.

    @classmethod
    def empty(cls, capacity: int) -> Heap:
        return cls(np.empty(capacity), np.empty(capacity, np.int64), np.zeros(1, np.int64))


@inline
def outranks(heap: Heap, slot: int, priority: float, item: int) -> bool:
    held = heap.priorities[slot]
    return bool(held > priority or (held == priority and heap.items[slot] > item))


@inline
def push(heap: Heap, priority: float, item: int) -> None:
    slot = heap.size[0]
    heap.size[0] += 1
    while slot > 0 and not outranks(heap, (slot - 1) >> 1, priority, item):
        above = (slot - 1) >> 1
        heap.priorities[slot], heap.items[slot] = heap.priorities[above], heap.items[above]
        slot = above
    heap.priorities[slot], heap.items[slot] = priority, item


@inline
def lower(heap: Heap, slot: int, priority: float, item: int) -> None:
    """Replace the pair in `slot` with one that ranks no higher."""
    size = heap.size[0]
    while 2 * slot + 1 < size:
        below = 2 * slot + 1
        if below + 1 < size and outranks(
            heap, below + 1, heap.priorities[below], heap.items[below]
        ):
            below += 1
        if not outranks(heap, below, priority, item):
            break
        heap.priorities[slot], heap.items[slot] = heap.priorities[below], heap.items[below]
        slot = below
    heap.priorities[slot], heap.items[slot] = priority, item


@inline
def pop(heap: Heap) -> tuple[float, int]:
    top = heap.priorities[0], heap.items[0]
    heap.size[0] -= 1
    lower(heap, 0, heap.priorities[heap.size[0]], heap.items[heap.size[0]])
    return top
