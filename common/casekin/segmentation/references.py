"""Sample the healthy tissue that readers compare lesions with."""

import numpy as np
from scipy import ndimage

from casekin.api.findings import Reference
from casekin.arrays import Floats, as_point
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

LIVER_RADIUS_MM = 15  # PERCIST's sphere.
COARSE_MM = 5


def sphere(suv: Volume, centre_mm: Floats, radius_mm: float) -> Reference | None:
    """Of the voxels whose centres lie in it. None unless all of it was scanned."""
    around = Grid.spanning(centre_mm - radius_mm, centre_mm + radius_mm, radius_mm)
    low, high = suv.grid.bounds_mm
    if (centre_mm - radius_mm < low).any() or (centre_mm + radius_mm > high).any():
        return None
    near = suv.cropped(suv.grid.box_around(around))
    points = near.grid.to_mm(np.indices(near.grid.shape).reshape(3, -1).T)
    values = near.array.ravel()[np.linalg.norm(points - centre_mm, axis=1) <= radius_mm]
    if not values.size:
        return None
    return Reference(float(values.mean()), float(values.std()), as_point(centre_mm), radius_mm)


def liver_reference(suv: Volume, liver: Volume) -> Reference | None:
    """Deep in the right lobe, where the uptake is even and typical, and so clear of lesions."""
    grid = Grid.spanning(*liver.grid.bounds_mm, COARSE_MM)
    inside = morph.padded(liver.resampled(grid), COARSE_MM)
    deep = morph.eroded(inside, LIVER_RADIUS_MM + 1.5 * COARSE_MM)
    if not deep.array.any():
        return None
    values = suv.resampled(inside.grid).array
    means = ndimage.uniform_filter(values, 3)
    spans = (ndimage.maximum_filter(means, 5) - ndimage.minimum_filter(means, 5))[deep.array]
    astray = spans + 2 * abs(means[deep.array] - np.median(means[deep.array]))
    return sphere(suv, deep.points_mm()[astray.argmin()], LIVER_RADIUS_MM)
