"""Regions drawn by other tools: DICOM SEG and RTSTRUCT."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import iter_pixels
from skimage.draw import polygon

from casekin.arrays import Floats
from casekin.errors import InputError
from casekin.imaging.frames import slices_of
from casekin.imaging.limits import check_size
from casekin.imaging.series import SAME_POSITION_MM, normal_of
from casekin.imaging.structures import role_of
from casekin.imaging.tags import decoding, item, named, number, text
from casekin.imaging.volume import Grid, Volume

THICKEST_SLICE_MM = 10


@dataclass(frozen=True)
class NamedMask:
    role: str  # As `role_of` gives it.
    voxels: Volume
    is_automatic: bool = False  # Made by a segmenter that Casekin ran, and seen by nobody.


def dicom_masks(image: Dataset, frame_of_reference: str, grids: Sequence[Grid]) -> list[NamedMask]:
    """Read the regions that have a role. Contours are filled on whichever grid they lie on."""
    with decoding("The mask"):
        frames = {
            text(roi, "ReferencedFrameOfReferenceUID")
            for roi in image.get("StructureSetROISequence", [])
        }
        if (frames or {text(image, "FrameOfReferenceUID")}) != {frame_of_reference}:
            raise InputError(f"The mask has another {named('FrameOfReferenceUID')} than the scan.")
        return list(_structures(image, grids) if frames else _segments(image, grids))


def structure_names(image: Dataset) -> dict[int, str]:
    """By their numbers."""
    with decoding("The mask"):
        rois, segments = image.get("StructureSetROISequence", []), image.get("SegmentSequence", [])
        names = {int(roi.ROINumber): text(roi, "ROIName") for roi in rois}
        return names or {int(one.SegmentNumber): _segment_name(one) for one in segments}


def _segments(image: Dataset, grids: Sequence[Grid]) -> Iterator[NamedMask]:
    slices = slices_of(image)
    if len(slices) != int(number(image, "NumberOfFrames") or 1):
        raise InputError(f"The mask has frames without an {named('ImagePositionPatient')}.")
    normal, plane = normal_of(slices[0]), np.array(slices[0].plane)
    positions = np.array([piece.position_mm for piece in slices])
    stated = number(slices[0].tags, "SpacingBetweenSlices") or max(g.spacing_mm[0] for g in grids)
    depths = positions @ normal
    places, step = _slice_numbers(depths, abs(stated))
    shape = int(places.max()) + 1, int(plane[8]), int(plane[9])
    check_size(*shape, what="The mask")
    axes = np.array([normal * step, plane[3:6] * plane[6], plane[:3] * plane[7]])
    grid = Grid(shape, positions[depths.argmin()], axes)

    roles = {n: role for n, name in structure_names(image).items() if (role := role_of(name))}
    arrays = {segment: np.zeros(shape, np.bool_) for segment in roles}
    level = (number(image, "MaximumFractionalValue") or 1) / 2
    for piece, place, pixels in zip(slices, places.astype(int), iter_pixels(image), strict=True):
        for segment, array in arrays.items():
            if text(image, "SegmentationType") == "LABELMAP":
                array[place] |= pixels == segment
            elif number(piece.tags, "ReferencedSegmentNumber") == segment:
                array[place] |= pixels >= level
    for segment, array in arrays.items():
        yield NamedMask(roles[segment], Volume(array, grid).upright().trimmed())


def _slice_numbers(depths_mm: Floats, stated_mm: float) -> tuple[Floats, float]:
    """Each frame's slice, and the mean step. Empty frames are left out, so a gap can span many.

    Counting gap by gap keeps one short gap, as at a join of beds, from adding empty slices.
    """
    levels, level_of = np.unique(depths_mm, return_inverse=True)
    gaps = np.diff(levels)
    steps = np.array([stated_mm, *gaps[gaps > SAME_POSITION_MM]])
    step = float(np.median(steps[steps < 1.5 * steps.min()]))
    numbers = np.cumsum([0, *np.rint(gaps / step)])
    return numbers[level_of], np.ptp(levels) / numbers[-1] if numbers[-1] else step


def _segment_name(segment: Dataset) -> str:
    kind = item(segment, "SegmentedPropertyTypeCodeSequence")
    side = text(item(kind, "SegmentedPropertyTypeModifierCodeSequence"), "CodeMeaning")
    return f"{text(segment, 'SegmentLabel')}; {text(kind, 'CodeMeaning')} {side}".strip("; ")


def _structures(image: Dataset, grids: Sequence[Grid]) -> Iterator[NamedMask]:
    names = structure_names(image)
    for roi in image.ROIContourSequence:
        if not (role := role_of(names[roi.ReferencedROINumber])):
            continue
        contours = [
            np.array(contour.ContourData, np.float64).reshape(-1, 3)
            for contour in roi.get("ContourSequence", [])
            if text(contour, "ContourGeometricType").startswith("CLOSED")
        ]
        if contours:
            yield NamedMask(role, _filled(contours, grids))


def _filled(contours: Sequence[Floats], grids: Sequence[Grid]) -> Volume:
    for grid in grids:
        outlines = [grid.to_index(contour) for contour in contours]
        if all(np.abs(line[:, 0] - round(line[0, 0])).max() < 0.1 for line in outlines):
            break
    else:
        raise InputError("The contours do not lie on the slices of the chosen PET or CT.")
    outlines = [line for line in outlines if 0 <= round(line[0, 0]) < grid.shape[0]]
    levels = [round(line[0, 0]) for line in outlines]
    # Drawn on a coarser series, they lie on every second or third slice, and are as much thicker.
    stride = int(np.gcd.reduce(np.diff([levels[0], *levels]))) if levels else 1
    stride = stride if 0 < stride * grid.spacing_mm[0] <= THICKEST_SLICE_MM else 1
    grid = grid.cropped(
        (slice(min(levels, default=0) % stride, None, stride), slice(None), slice(None))
    )
    array = np.zeros(grid.shape, np.bool_)
    for level, line in zip(levels, outlines, strict=True):
        # A contour inside another is a hole.
        array[level // stride][polygon(line[:, 1], line[:, 2], grid.shape[1:])] ^= True
    return Volume(array, grid).upright().trimmed()
