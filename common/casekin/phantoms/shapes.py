"""Small shapes, each on its own part of a phantom's lattice."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import make_interp_spline
from scipy.spatial import KDTree

from casekin.arrays import Floats
from casekin.imaging.volume import Grid, Volume


def blob(grid: Grid, centre_mm: Floats, radii_mm: ArrayLike) -> Volume:
    radii = np.broadcast_to(radii_mm, 3)
    near = _around(grid, centre_mm - radii, centre_mm + radii)
    axes = zip(near.coordinates_mm(), centre_mm, radii, strict=True)
    x, y, z = (((axis - centre) / radius) ** 2 for axis, centre, radius in axes)
    return Volume(x + y + z <= 1, near)


def tube(grid: Grid, through_mm: Floats, radius_mm: float) -> Volume:
    count = len(through_mm)
    curve = make_interp_spline(range(count), through_mm, k=min(2, count - 1))
    path = curve(np.linspace(0, count - 1, 25 * count))
    near = _around(grid, path.min(axis=0) - radius_mm, path.max(axis=0) + radius_mm)
    voxels = near.to_mm(np.indices(near.shape).reshape(3, -1).T)
    gaps = KDTree(path).query(voxels, distance_upper_bound=radius_mm)[0]
    return Volume(np.isfinite(gaps).reshape(near.shape), near)


def _around(grid: Grid, low_mm: Floats, high_mm: Floats) -> Grid:
    return grid.cropped(grid.box_around(Grid.spanning(low_mm, high_mm, 1), margin_mm=3))
