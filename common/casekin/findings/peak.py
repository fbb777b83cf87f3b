"""SUVpeak, which IBSI calls the global intensity peak."""

import numpy as np
from scipy import ndimage

from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph

RADIUS_MM = 6.2035  # Of a sphere of 1 ml.


def suv_peak(suv: Volume, lesion: Volume) -> float:
    """The highest mean in a sphere about one of its voxels, lesion or not."""
    reach = (RADIUS_MM // suv.grid.spacing_mm).astype(int)
    offsets = np.moveaxis(np.indices(2 * reach + 1), 0, -1) - reach
    ball = 1.0 * (np.linalg.norm(offsets @ suv.grid.steps_mm, axis=-1) <= RADIUS_MM)
    near = suv.cropped(suv.grid.box_around(lesion.grid, RADIUS_MM + max(suv.grid.spacing_mm)))
    sums, counts = (
        ndimage.convolve(one, ball, np.float64, "constant")
        for one in (near.array, np.ones(near.grid.shape))
    )
    return float((sums / counts)[morph.placed(lesion, near.grid)].max())
