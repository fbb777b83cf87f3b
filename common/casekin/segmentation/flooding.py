"""Compiled steps for growing regions in a PET."""

import heapq

import numpy as np

from casekin.arrays import Floats, Integers
from casekin.compiled import kernel

FREE, CLAIMED = 0, 1
WALL = -2  # Growth goes round it, where it would stop at a claim.
_QUEUED = -1


@kernel
def local_maxima(values: Floats, least: float) -> Integers:
    """Return the flat indices of the voxels that no neighbour exceeds."""
    depth, rows, columns = values.shape
    found = []
    for z in range(depth):
        for y in range(rows):
            for x in range(columns):
                if values[z, y, x] >= least and hottest_around(values, z, y, x) == (z, y, x):
                    found.append((z * rows + y) * columns + x)
    return np.array(found)


@kernel
def hottest_around(values: Floats, z: int, y: int, x: int) -> tuple[int, int, int]:
    best = z, y, x
    for k in range(max(0, z - 1), min(values.shape[0], z + 2)):
        for j in range(max(0, y - 1), min(values.shape[1], y + 2)):
            for i in range(max(0, x - 1), min(values.shape[2], x + 2)):
                if values[k, j, i] > values[best]:
                    best = k, j, i
    return best


@kernel
def flood(
    values: Floats, owners: Integers, seed: int, floor: float, ceiling: float, most: int
) -> tuple[Integers, Floats, float, int]:
    """Grow from a seed into the hottest neighbour, again and again, down to `floor`.

    Growth stops early at a voxel above `ceiling`, at one that has an owner, or at `most` voxels.
    Returns the voxels in order; for each, the highest threshold that connects it to the seed;
    the level at which growth stopped early, or -inf; and the owner that it met, if any.
    """
    _, rows, columns = values.shape
    flat, state = values.ravel(), owners.ravel()
    frontier, queued = [(-flat[seed], seed)], [seed]
    state[seed] = _QUEUED
    voxels: list[int] = []
    levels = []
    level, spill, met = flat[seed], -np.inf, FREE
    while frontier:
        negated, voxel = heapq.heappop(frontier)
        level = min(level, -negated)
        if state[voxel] > FREE or -negated > ceiling or len(voxels) == most:
            spill, met = level, max(FREE, state[voxel])
            break
        voxels.append(voxel)
        levels.append(level)
        z, y, x = voxel // (rows * columns), voxel // columns % rows, voxel % columns
        for k in range(max(0, z - 1), min(values.shape[0], z + 2)):
            for j in range(max(0, y - 1), min(rows, y + 2)):
                for i in range(max(0, x - 1), min(columns, x + 2)):
                    neighbour = (k * rows + j) * columns + i
                    if state[neighbour] >= FREE and flat[neighbour] >= floor:
                        heapq.heappush(frontier, (-flat[neighbour], neighbour))
                        if state[neighbour] == FREE:
                            state[neighbour] = _QUEUED
                            queued.append(neighbour)
    for voxel in queued:
        state[voxel] = FREE
    return np.array(voxels), np.array(levels), spill, met
