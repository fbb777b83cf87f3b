"""Find where each point of an earlier scan lies in a later one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from casekin.anatomy.body import Placement
from casekin.api.findings import Case
from casekin.arrays import Floats
from casekin.imaging.volume import Grid, Volume, bounding_box

COARSE_MM = 9
FLESH_SUV = 0.15
WARMEST_SUV = 2.5  # Above it lie the lesions, the bladder and the heart, which all come and go.
TISSUE_HU = (-900, 250)
BENDING_STEPS, BENDING_VOXELS = 30, 2.2


@dataclass(frozen=True)
class Pictured:
    """A study's findings, with its images and its lesions' labels if it has them."""

    case: Case
    tracer: str
    ct: Volume | None = None
    suv: Volume | None = None
    labels: Volume | None = None
    normal: Volume | None = None  # The labels of its normal and its rejected uptake.


@dataclass(frozen=True)
class Warp:
    """The move at each voxel of a grid over the earlier scan. It holds on beyond the edges."""

    moves_mm: Floats
    grid: Grid

    def forward(self, points_mm: Floats) -> Floats:
        places = self.grid.to_index(points_mm).reshape(-1, 3).T
        moves = [
            ndimage.map_coordinates(self.moves_mm[..., axis], places, order=1, mode="nearest")
            for axis in range(3)
        ]
        return np.asarray(points_mm + np.column_stack(moves).reshape(np.shape(points_mm)))

    def backward(self, points_mm: Floats) -> Floats:
        guess = points_mm - self.moves_mm.mean(axis=(0, 1, 2))
        for _ in range(6):
            guess = guess + points_mm - self.forward(guess)
        return np.asarray(guess)


def register(earlier: Pictured, later: Pictured) -> Warp | None:
    """Rigidly and then with bending, from where the organs say. None if they say nothing."""
    first, last = Placement.of(earlier.case), Placement.of(later.case)
    if not (earlier.suv and later.suv):
        return _by_landmarks(first, last) if first and last else None
    by_ct = bool(earlier.ct and later.ct)
    fixed, moving = (_coarse(one, by_ct) for one in (earlier, later))
    middles = [np.mean(one.grid.bounds_mm, axis=0) for one in (fixed, moving)]
    shift = _organ_shift_mm(earlier.case, later.case)
    rigid = sitk.Euler3DTransform(
        middles[0], 0, 0, 0, middles[1] - middles[0] if shift is None else shift
    )
    images = _image(fixed), _image(moving)
    try:
        _align(*images, rigid)
    except RuntimeError:  # They do not overlap.
        return _by_landmarks(first, last) if first and last else None
    moved = sitk.Resample(images[1], images[0], rigid, sitk.sitkLinear, -1.0)
    # Where the later scan has nothing to show, there is nothing to bend towards.
    moved = sitk.Mask(moved, moved >= 0) + sitk.Mask(images[0], moved < 0)
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(BENDING_STEPS)
    demons.SetStandardDeviations(BENDING_VOXELS)
    bends = sitk.DisplacementFieldTransform(demons.Execute(images[0], moved))
    both, like = sitk.CompositeTransform([rigid, bends]), images[0]
    field = sitk.TransformToDisplacementField(
        both, sitk.sitkVectorFloat64, like.GetSize(), like.GetOrigin(), like.GetSpacing()
    )
    return Warp(sitk.GetArrayFromImage(field), fixed.grid)


def _by_landmarks(first: Placement, last: Placement) -> Warp:
    grid = Grid.spanning(first.origin - 4000, first.origin + 4000, 4000)
    corners = grid.to_mm(np.moveaxis(np.indices(grid.shape), 0, -1))
    return Warp(last.own(first.standard(corners)) - corners, grid)


def _organ_shift_mm(earlier: Case, later: Case) -> Floats | None:
    pairs = [(one, other) for one in earlier.organs if (other := later.organ(one.name))]
    whole = [pair for pair in pairs if not any(organ.cut_off for organ in pair)]
    if whole:
        return np.asarray(
            np.median([np.subtract(b.centroid_mm, a.centroid_mm) for a, b in whole], 0)
        )
    first, last = Placement.of(earlier), Placement.of(later)
    return last.own(first.anchor) - first.origin if first and last else None


def _coarse(study: Pictured, by_ct: bool) -> Volume:
    """From 0 to 1. The PET gives the body's outline, which leaves the couch out."""
    assert study.suv
    suv = study.suv.binned(COARSE_MM)
    around = suv.grid.cropped(bounding_box(suv.array > FLESH_SUV, margin=2))
    grid = Grid.spanning(*(around if 0 not in around.shape else suv.grid).bounds_mm, COARSE_MM)
    uptake = suv.resampled(grid).array
    shown = np.sqrt(uptake.clip(0, WARMEST_SUV) / WARMEST_SUV)
    if study.ct and by_ct:
        tissue = study.ct.binned(COARSE_MM).resampled(grid, fill=TISSUE_HU[0]).array
        flesh = ndimage.binary_dilation(uptake > FLESH_SUV)
        shown = (shown + 2 * flesh * np.interp(tissue, TISSUE_HU, (0, 1))) / 3
    return Volume(ndimage.gaussian_filter(shown, 0.6).astype(np.float32), grid)


def _image(volume: Volume) -> Any:
    image = sitk.GetImageFromArray(volume.array)
    image.SetOrigin(volume.grid.origin_mm.tolist())
    image.SetSpacing(volume.grid.spacing_mm[::-1].tolist())
    return image


def _align(fixed: Any, moving: Any, transform: Any) -> None:
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(6, 0.5, 30)
    method.SetOptimizerScales(
        [200.0**2] * 3 + [1.0] * 3
    )  # A turn moves flesh 200 mm from its axis.
    method.SetShrinkFactorsPerLevel([2])
    method.SetSmoothingSigmasPerLevel([COARSE_MM])
    method.SetInitialTransform(transform, inPlace=True)
    method.Execute(fixed, moving)
