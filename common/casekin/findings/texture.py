"""Haralick's features from grey-level co-occurrence, as IBSI defines them."""

import itertools

import numpy as np

from casekin.api.findings import Texture
from casekin.arrays import Array, Floats, Integers, Mask
from casekin.compiled import kernel

DIRECTIONS = np.array(list(itertools.product((-1, 0, 1), repeat=3))[14:])
UNIFORM = Texture(entropy=0, contrast=0, correlation=1, energy=1, homogeneity=1)


def measure_texture(values: Array, mask: Mask, low: float, width: float, bins: int) -> Texture:
    """Values beyond the bins count in the first or the last."""
    levels = np.clip((values.astype(np.float32) - low) / width, 0, bins - 1).astype(np.uint8)
    counts = _cooccurrences(np.pad((levels + 1) * mask, 1), bins, DIRECTIONS)
    counts = counts[counts.any(axis=(1, 2))]
    if not len(counts):
        return UNIFORM
    p = counts + counts.transpose(0, 2, 1)
    p = p / p.sum(axis=(1, 2), keepdims=True)
    i, j = np.indices((bins, bins))

    def expected(values: Array) -> Floats:
        return np.asarray((p * values).sum(axis=(1, 2), keepdims=True))

    mean = expected(i)
    variance, covariance = expected((i - mean) ** 2), expected((i - mean) * (j - mean))
    correlation = np.divide(covariance, variance, out=np.ones_like(mean), where=variance > 1e-12)
    return Texture(
        entropy=float(expected(-np.log2(np.where(p > 0, p, 1))).mean()),
        contrast=float(expected((i - j) ** 2).mean()),
        correlation=float(correlation.mean()),
        energy=float(expected(p).mean()),
        homogeneity=float(expected(1 / (1 + abs(i - j))).mean()),
    )


@kernel
def _cooccurrences(levels: Integers, bins: int, directions: Integers) -> Integers:
    """`levels` is zero outside the mask, and has a border of zeros."""
    _, rows, columns = levels.shape
    flat = levels.ravel()
    counts = np.zeros((len(directions), bins + 1, bins + 1), np.int32)
    offsets = (directions[:, 0] * rows + directions[:, 1]) * columns + directions[:, 2]
    for voxel in range(len(flat)):
        if flat[voxel]:
            for direction in range(len(offsets)):
                counts[direction, flat[voxel], flat[np.uint64(voxel + offsets[direction])]] += 1
    return counts[:, 1:, 1:]
