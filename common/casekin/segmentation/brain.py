"""Find the brain: inside the skull on CT or, beyond the CT, by its uptake."""

import numpy as np
from scipy import ndimage

from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.lungs import BONE_HU

NECK_MM = 50  # The least distance from the lungs' apex to the brain.
BRAIN_HU = (-10, 90)
NECK_OF_SKULL_MM = 9  # Eroding this far cuts the brain off from the spinal cord and the eyes.
SKULL_SHARE = 0.55  # Of the brain's border, at least this much has bone just outside.
BRAIN_ML = (60, 2200)  # From a scan that ends at the eyes to the largest whole brain.
LONGEST_BRAIN_MM = 210
BRAIN_SUV = 3.5
COARSE_MM = 4


def find_brain(ct: Volume, suv: Volume | None, apex_z_mm: float | None) -> Volume | None:
    above_mm = -np.inf if apex_z_mm is None else apex_z_mm + NECK_MM
    brain = _inside_skull(_above(ct, above_mm))
    if suv is None or apex_z_mm is None:
        return brain
    ct_top_mm = ct.grid.bounds_mm[1][2]
    if suv.grid.bounds_mm[1][2] < ct_top_mm + 10:
        return brain
    avid = _avid(_above(suv, above_mm))
    if avid is None or (brain is not None and avid.grid.bounds_mm[1][2] < ct_top_mm):
        return brain
    taller = ct.grid.extended_over([suv.grid])
    return morph.union([avid] if brain is None else [avid, brain], taller)


def _above(volume: Volume, z_mm: float) -> Volume:
    centre = np.array(volume.grid.shape) / 2
    heights = volume.grid.to_mm([[z, *centre[1:]] for z in range(volume.grid.shape[0])])[:, 2]
    return volume.cropped((slice(int((heights < z_mm).sum()), None), slice(None), slice(None)))


def _inside_skull(head: Volume) -> Volume | None:
    if head.grid.shape[0] < 8:
        return None
    coarse = head.binned(COARSE_MM)
    smooth = ndimage.median_filter(coarse.array, (1, 3, 3))
    soft = coarse.holding((smooth > BRAIN_HU[0]) & (smooth < BRAIN_HU[1]))
    bone = coarse.holding(ndimage.maximum_filter(coarse.array, 3) > BONE_HU)
    for core in morph.components(morph.eroded(soft, NECK_OF_SKULL_MM), least_ml=15):
        whole = morph.dilated(core, NECK_OF_SKULL_MM + COARSE_MM / 2)
        whole = morph.filled(whole.holding(whole.array & morph.placed(soft, whole.grid)))
        is_compact = max(core.grid.shape * core.grid.spacing_mm) < LONGEST_BRAIN_MM
        if not (is_compact and BRAIN_ML[0] < whole.volume_ml < BRAIN_ML[1]):
            continue
        border = morph.shell(whole, 0, 1.1 * COARSE_MM).points_mm()
        border = border[border[:, 2] < head.grid.bounds_mm[1][2]]
        if bone.at(border).mean() > SKULL_SHARE:
            return morph.union([whole], head.grid)
    return None


def _avid(head: Volume) -> Volume | None:
    if head.grid.shape[0] < 2:
        return None
    coarse = head.binned(COARSE_MM)
    smooth = ndimage.gaussian_filter(coarse.array, 4 / coarse.grid.spacing_mm)
    largest = next(morph.components(coarse.holding(smooth > BRAIN_SUV), BRAIN_ML[0]), None)
    return None if largest is None else morph.filled(morph.closed(largest, 15))
