"""Regions drawn by other tools: DICOM SEG and RTSTRUCT."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.pixels.utils import iter_pixels

from casekin.errors import InputError
from casekin.imaging.contours import closed_contours, filled
from casekin.imaging.frames import slices_of
from casekin.imaging.layers import Layers
from casekin.imaging.series import normal_of
from casekin.imaging.structures import reading_of, role_of
from casekin.imaging.tags import decoding, item, named, number, text
from casekin.imaging.volume import Grid, Volume

Reading = Callable[[str], str | None]


@dataclass(frozen=True)
class NamedMask:
    role: str  # As `reading_of` gives it.
    voxels: Volume
    name: str | None = None  # As its author spelt it.
    is_automatic: bool = False  # Made by a segmenter that Casekin ran, and seen by nobody.
    is_label: bool = False  # Of a map, so that it overlaps no other but by resampling.


def dicom_masks(
    image: Dataset, frame_of_reference: str, grids: Sequence[Grid], read: Reading = role_of
) -> list[NamedMask]:
    """The regions that `read` gives a role. Contours are filled on whichever grid they lie on."""
    with decoding("The mask"):
        frames = {
            text(roi, "ReferencedFrameOfReferenceUID")
            for roi in image.get("StructureSetROISequence", [])
        }
        if (frames or {text(image, "FrameOfReferenceUID")}) != {frame_of_reference}:
            raise InputError(f"The mask has another {named('FrameOfReferenceUID')} than the scan.")
        return list((_structures if frames else _segments)(image, grids, read))


def structure_names(image: Dataset) -> dict[int, str]:
    """By their numbers."""
    with decoding("The mask"):
        rois, segments = image.get("StructureSetROISequence", []), image.get("SegmentSequence", [])
        names = {int(roi.ROINumber): text(roi, "ROIName") for roi in rois}
        return names or {int(one.SegmentNumber): _segment_name(one) for one in segments}


def _segments(image: Dataset, grids: Sequence[Grid], read: Reading) -> Iterator[NamedMask]:
    slices = slices_of(image)
    if len(slices) != int(number(image, "NumberOfFrames") or 1):
        raise InputError(f"The mask has frames without an {named('ImagePositionPatient')}.")
    normal, plane, tags = normal_of(slices[0]), np.array(slices[0].plane), slices[0].tags
    positions = np.array([piece.position_mm for piece in slices])
    usual_mm = number(tags, "SliceThickness") or max(
        (grid.spacing_mm[0] for grid in grids), default=1
    )
    layers = Layers.of(positions @ normal, abs(number(tags, "SpacingBetweenSlices") or 0), usual_mm)
    axes = np.array([normal, plane[3:6] * plane[6], plane[:3] * plane[7]])
    grid = layers.grid(Grid((1, int(plane[8]), int(plane[9])), positions[0], axes))

    names = {n: name for n, name in structure_names(image).items() if read(name)}
    arrays = {segment: np.zeros(grid.shape, np.bool_) for segment in names}
    level = (number(image, "MaximumFractionalValue") or 1) / 2
    for piece, span, pixels in zip(slices, layers.spans, iter_pixels(image), strict=True):
        for segment, array in arrays.items():
            if text(image, "SegmentationType") == "LABELMAP":
                array[span] |= pixels == segment
            elif number(piece.tags, "ReferencedSegmentNumber") == segment:
                array[span] |= pixels >= level
    for segment, array in arrays.items():
        yield _named(names[segment], Volume(array, grid))


def _named(name: str, voxels: Volume) -> NamedMask:
    return NamedMask(str(reading_of(name)), voxels.upright().trimmed(), name.partition("; ")[0])


def _segment_name(segment: Dataset) -> str:
    kind = item(segment, "SegmentedPropertyTypeCodeSequence")
    side = text(item(kind, "SegmentedPropertyTypeModifierCodeSequence"), "CodeMeaning")
    return f"{text(segment, 'SegmentLabel')}; {text(kind, 'CodeMeaning')} {side}".strip("; ")


def _structures(image: Dataset, grids: Sequence[Grid], read: Reading) -> Iterator[NamedMask]:
    names = structure_names(image)
    for roi in image.ROIContourSequence:
        if read(name := names[roi.ReferencedROINumber]) and (contours := closed_contours(roi)):
            yield _named(name, filled(contours, grids))
