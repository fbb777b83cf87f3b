"""Read a CT as Hounsfield units on the grid that organs are found and measured on."""

import numpy as np

from casekin.arrays import Array
from casekin.errors import InputError
from casekin.imaging.frames import Slice
from casekin.imaging.series import Series, normal_of, stored_values
from casekin.imaging.tags import named, number
from casekin.imaging.volume import Grid, Volume, bounding_box

SPACING_MM = 2.0
AIR_HU = -1000
LOWEST_HU = -1200  # Noise in air stays above this; undeclared padding is -2000 or -3024.
HIGHEST_HU = 3071
SOLID_HU = -300


def ct_volume(ct: Series) -> Volume:
    return _resampled(ct.stack(lambda i, stored: _hounsfield(ct, i, stored), np.int16))


def ct_slice(piece: Slice, thickness_mm: float) -> Volume:
    plane, values = np.array(piece.plane), _hounsfield(Series([piece]), 0, stored_values(piece))
    steps = np.array([normal_of(piece) * thickness_mm, plane[3:6] * plane[6], plane[:3] * plane[7]])
    return Volume(values[None].astype(np.int16), Grid((1, *values.shape), piece.position_mm, steps))


def isotropic_ct(hounsfield: Volume) -> Volume:
    """From a volume that another tool has made."""
    array = np.empty(hounsfield.grid.shape, np.int16)
    for index, values in enumerate(hounsfield.array):
        array[index] = np.rint(
            np.where(values >= LOWEST_HU, values, np.float32(AIR_HU)).clip(max=HIGHEST_HU)
        )
    if array.min() > SOLID_HU:
        raise InputError("The ct volume shows no air, so it is not in Hounsfield units.")
    return _resampled(hounsfield.holding(array))


def _resampled(native: Volume) -> Volume:
    """To isotropic, upright voxels, without the empty air around the patient."""
    native = native.binned(SPACING_MM)
    solid = native.array > SOLID_HU
    if solid.any():
        native = native.cropped((slice(None), *bounding_box(solid, margin=3)[1:]))
    return native.resampled(Grid.spanning(*native.grid.bounds_mm, SPACING_MM), fill=AIR_HU)


def _hounsfield(ct: Series, index: int, stored: Array) -> Array:
    tags = ct.slices[index].tags
    slope, intercept = number(tags, "RescaleSlope"), number(tags, "RescaleIntercept")
    if not slope or intercept is None:
        raise InputError(f"{ct.name} lacks {named('RescaleSlope')} or {named('RescaleIntercept')}.")
    values = stored * np.float32(slope)
    values += np.float32(intercept)
    padding = values < LOWEST_HU
    if (first := number(tags, "PixelPaddingValue")) is not None:
        last = number(tags, "PixelPaddingRangeLimit")
        # Scanners write these with either sign, so read them as the pixels are read.
        ends = np.array([first, first if last is None else last], np.int64).astype(stored.dtype)
        padding |= (stored >= ends.min()) & (stored <= ends.max())
    values[padding] = AIR_HU
    return np.rint(np.minimum(values, HIGHEST_HU, out=values), out=values)
