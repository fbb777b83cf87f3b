"""Part a focus between its hottest point, and the peak that the deepest valley parts from that."""

import numpy as np
from scipy import ndimage
from skimage.morphology import reconstruction
from skimage.segmentation import watershed

from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.api.review import Place
from casekin.arrays import Floats, Integers, as_point
from casekin.errors import InputError
from casekin.imaging.volume import Volume


def halves(voxels: Volume, suv: Volume) -> list[Volume]:
    """The hotter comes first."""
    values = _values(voxels, suv)
    if not (seeds := _seeds(values)).any():
        raise InputError("The lesion has one peak, so it cannot be split. Redraw it higher.")
    parts = watershed(-values, seeds, connectivity=3, mask=voxels.array)
    parts[voxels.array & (parts == 0)] = 1  # Pieces that touch neither.
    return [voxels.holding(parts == number).trimmed() for number in (1, 2)]


def second_peak(point_mm: Place, suv: Volume, labels: Volume) -> Place | None:
    """Of the focus that a stored label map shows at a point."""
    if (label := labels.at(np.array(point_mm))[0]) < FIRST_LESION_LABEL:
        return None
    alike = labels.holding(labels.array == label).trimmed()
    pieces = alike.holding(ndimage.label(alike.array, np.ones((3, 3, 3)))[0])
    voxels = pieces.holding(pieces.array == pieces.at(np.array(point_mm))[0]).trimmed()
    second = voxels.holding(_seeds(_values(voxels, suv)) == 2)
    return as_point(second.points_mm()[0]) if second.array.any() else None


def _values(voxels: Volume, suv: Volume) -> Floats:
    return np.asarray(suv.resampled(voxels.grid, nearest=True).array * voxels.array)


def _seeds(values: Floats) -> Integers:
    """There are none if it has one peak."""
    hottest = np.arange(values.size).reshape(values.shape) == values.argmax()
    depths = values - reconstruction(values * hottest, values)
    seeds = hottest.astype(np.int64)
    seeds.flat[depths.argmax()] = 2
    return np.asarray(seeds * (depths.max() > 0))
