"""Resample between lattices whose axes agree, as SimpleITK does but several times as fast."""

from typing import NamedTuple

import numpy as np

from casekin.arrays import Array, Floats, Integers
from casekin.compiled import kernel


def interpolate(source: Array, places: list[Floats], out: Array, *, nearest: bool) -> None:
    """`places` are the source's indices along each axis of `out`. Those outside it are skipped."""
    axes = []
    for along, size in zip(places, source.shape, strict=True):
        along = along.round(9)  # Or a whole number that is a hair too low would be truncated.
        inside = np.flatnonzero((along >= -0.5) & (along < size - 0.5))
        own = (np.floor(along + 0.5) if nearest else along)[inside].clip(0, size - 1)
        below = own.astype(np.int64)
        axes.append(_Axis(inside, below, np.ceil(own).astype(np.int64), own - below))
    z, y, x = axes
    _blend(np.ascontiguousarray(source), z, y, x, out)


class _Axis(NamedTuple):
    target: Integers
    below: Integers
    above: Integers
    share: Floats  # Of the voxel above.


@kernel
def _blend(source: Array, z: _Axis, y: _Axis, x: _Axis, out: Array) -> None:
    row = np.empty(source.shape[2])
    for k in range(len(z.target)):
        low, high = source[z.below[k]], source[z.above[k]]
        for j in range(len(y.target)):
            a, b, c, d = low[y.below[j]], low[y.above[j]], high[y.below[j]], high[y.above[j]]
            for i in range(len(row)):
                under = a[i] + y.share[j] * (np.float64(b[i]) - a[i])
                over = c[i] + y.share[j] * (np.float64(d[i]) - c[i])
                row[i] = under + z.share[k] * (over - under)
            line = out[z.target[k], y.target[j]]
            for i in range(len(x.target)):
                left = row[x.below[i]]
                line[x.target[i]] = left + x.share[i] * (row[x.above[i]] - left)
