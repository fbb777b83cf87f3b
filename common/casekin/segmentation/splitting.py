"""Part a focus between its hottest point, and the peak that the deepest valley parts from that."""

from collections.abc import Sequence

import numpy as np
from skimage.morphology import reconstruction
from skimage.segmentation import watershed

from casekin.anatomy.organs import CANDIDATE_LABEL, FIRST_LESION_LABEL
from casekin.api.review import Place
from casekin.arrays import Floats, as_point
from casekin.errors import InputError
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.flooding import hottest_around

SHALLOWEST_VALLEY = 0.1  # As a share of the lesser peak. Noise makes shallower ones.


def halves(voxels: Volume, suv: Volume, peaks_mm: Sequence[Place] | None) -> list[Volume]:
    """One for each of two peaks, which by default are its own."""
    peaks_mm = _peaks(voxels, suv) if peaks_mm is None else peaks_mm
    if len(peaks_mm) != 2:
        raise InputError("The lesion has one peak, so it cannot be split. Redraw it higher.")
    if not voxels.at(np.array(peaks_mm)).all():
        raise InputError("The two parts that it split are no longer one focus.")
    seeds = np.zeros(voxels.grid.shape, np.int32)
    seeds[*np.rint(voxels.grid.to_index(np.array(peaks_mm))).astype(int).T] = 1, 2
    parts = watershed(-_values(voxels, suv), seeds, connectivity=3, mask=voxels.array)
    parts[voxels.array & (parts == 0)] = 1  # Pieces that touch neither.
    if not (parts == 1).any():
        raise InputError("Its two peaks lie in one voxel, so it cannot be split.")
    return [voxels.holding(parts == number).trimmed() for number in (1, 2)]


def peaks_at(point_mm: Place, suv: Volume, labels: Volume) -> tuple[Place, ...] | None:
    """Of the focus that a stored label map shows at a point."""
    if (label := labels.at(np.array(point_mm))[0]) < FIRST_LESION_LABEL:
        return None
    voxels = labels.holding(labels.array == label).trimmed()
    if label == CANDIDATE_LABEL:  # They all share it.
        pieces = morph.components(voxels, connectivity=26)
        voxels = next(piece for piece in pieces if piece.at(np.array(point_mm))[0])
    return _peaks(voxels, suv)


def lesser_peak_at(point_mm: Floats, voxels: Volume, suv: Volume) -> tuple[Place, ...] | None:
    """The hottest point, and the peak above this point, if a valley parts the two."""
    values = _values(voxels, suv)
    here = tuple(np.rint(voxels.grid.to_index(point_mm)).astype(int).tolist())
    while (higher := hottest_around(values, *here)) != here:
        here = higher
    if _depths(values)[here] <= SHALLOWEST_VALLEY * values[here]:
        return None
    return _places(voxels, [values.argmax(), np.ravel_multi_index(here, values.shape)])


def _peaks(voxels: Volume, suv: Volume) -> tuple[Place, ...]:
    depths = _depths(values := _values(voxels, suv))
    return _places(voxels, [values.argmax(), depths.argmax()][: 1 + bool(depths.any())])


def _depths(values: Floats) -> Floats:
    """How far the way from each voxel to the hottest must go down."""
    hottest = np.arange(values.size).reshape(values.shape) == values.argmax()
    return np.asarray(values - reconstruction(values * hottest, values))


def _places(voxels: Volume, flat: list[np.intp]) -> tuple[Place, ...]:
    indices = np.column_stack(np.unravel_index(flat, voxels.grid.shape))
    return tuple(map(as_point, voxels.grid.to_mm(indices)))


def _values(voxels: Volume, suv: Volume) -> Floats:
    return np.asarray(suv.resampled(voxels.grid, nearest=True).array * voxels.array)
