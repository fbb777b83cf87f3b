"""Check that slices make a volume, and stack them by position."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from pydicom import Dataset, uid
from pydicom.pixels.utils import pixel_array

from casekin.arrays import Array, Floats
from casekin.imaging.frames import MODALITY_OF_CLASS, Slice
from casekin.imaging.limits import MAX_EXTENT_MM, MAX_PET_VOXELS, MAX_VOXELS, check_size
from casekin.imaging.tags import decoding, named, number, text, words
from casekin.imaging.volume import Grid, Volume

FEWEST_SLICES = 3
SAME_PLANE = 1e-3  # Cosines and spacings are rounded differently from slice to slice.
SAME_POSITION_MM = 0.02
WIDEST_STEP = 1.5  # Times the usual step. Bed joins vary by a few percent; a gap doubles it.
OFF_LINE_MM = 1.0
STRAIGHT_COSINE = 0.9999
# pydicom would try GDCM first, which ends the process on some valid files of these syntaxes.
PLUGIN_OF_SYNTAX = {
    **dict.fromkeys([uid.RLELossless, *uid.JPEG2000TransferSyntaxes], "pylibjpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
}


@dataclass(frozen=True)
class Series:
    """The parallel slices of one DICOM series, in order along their normal."""

    slices: list[Slice]

    @property
    def tags(self) -> Dataset:
        return self.slices[0].tags

    @property
    def uid(self) -> str:
        return text(self.tags, "SeriesInstanceUID")

    @property
    def modality(self) -> str:
        return MODALITY_OF_CLASS[text(self.tags, "SOPClassUID")]

    @property
    def name(self) -> str:
        kind = "PET" if self.modality == "PT" else "CT"
        return f"{kind} series {text(self.tags, 'SeriesNumber')}".strip()

    @property
    def is_lossy(self) -> bool:
        return any(text(s.image, "LossyImageCompression") == "01" for s in self.slices)

    @cached_property
    def normal(self) -> Floats:
        return normal_of(self.slices[0])

    @cached_property
    def depths_mm(self) -> Floats:
        return np.array([s.position_mm for s in self.slices]) @ self.normal

    @cached_property
    def z_range_mm(self) -> tuple[float, float]:
        plane = self.slices[0].plane
        centre = plane[2] * plane[7] * plane[9] / 2 + plane[5] * plane[6] * plane[8] / 2
        heights = [s.position_mm[2] + centre for s in self.slices]
        return min(heights), max(heights)

    @cached_property
    def step_mm(self) -> float:
        return float(np.median(np.diff(self.depths_mm))) if len(self.slices) > 1 else 0.0

    @cached_property
    def fault(self) -> str | None:
        """Why these slices are not a volume, if they are not."""
        count, steps = len(self.slices), np.diff(self.depths_mm)
        expected = int(number(self.tags, "NumberOfSlices") or 0) if self.modality == "PT" else 0
        if count < FEWEST_SLICES:
            return f"{self.name} has only {count} slice(s). Send the whole series."
        if steps.min() < SAME_POSITION_MM:
            kind = (words(self.tags, "SeriesType") or [""])[0]
            kind = kind.lower() if kind in ("DYNAMIC", "GATED") else "dynamic, gated or multiphase"
            return (
                f"{self.name} is {kind}: it has several images at one position. "
                "Send a static reconstruction."
            )
        if steps.max() > WIDEST_STEP * np.quantile(steps, 0.25):
            return (
                f"{self.name} has missing slices: a gap of {steps.max():.1f} mm at "
                f"z = {self.slices[steps.argmax()].position_mm[2]:.0f} mm. Send the series again."
            )
        if count < expected:
            return (
                f"{self.name} has missing slices: {count} arrived, but {named('NumberOfSlices')} "
                f"is {expected}. Send the series again."
            )
        return self._geometry_fault()

    def _geometry_fault(self) -> str | None:
        plane, grid = self.slices[0].plane, self.grid
        if min(plane[6:8]) <= 0 or not 0.99 < np.linalg.norm(self.normal) < 1.01:
            tags = f"{named('PixelSpacing')} or {named('ImageOrientationPatient')}"
            return f"{self.name} has an impossible {tags}."
        if (np.subtract(*grid.bounds_mm[::-1])[::-1] > MAX_EXTENT_MM).any():
            return f"{self.name} claims to span more than the limit of {MAX_EXTENT_MM} mm."
        indices = grid.to_index([s.position_mm for s in self.slices])
        if np.abs(indices[:, 1:] * grid.spacing_mm[1:]).max() > OFF_LINE_MM:
            return f"{self.name} has slices whose {named('ImagePositionPatient')} is out of line."
        cosine = grid.steps_mm[0] @ self.normal / grid.spacing_mm[0] / np.linalg.norm(self.normal)
        if self.modality == "PT" and cosine < STRAIGHT_COSINE:
            return f"{self.name} has a gantry tilt. Send an untilted reconstruction."
        return None

    @cached_property
    def grid(self) -> Grid:
        first, last = self.slices[0], self.slices[-1]
        plane = np.array(first.plane)
        even = np.linspace(self.depths_mm[0], self.depths_mm[-1], len(self.slices))
        gaps = len(self.slices) - 1
        if np.abs(self.depths_mm - even).max() > self.step_mm / 4:
            # Uneven slices get a finer grid, on which none is skipped.
            finest = max(float(np.diff(self.depths_mm).min()), self.step_mm / 2)
            gaps = int(np.ceil((even[-1] - even[0]) / finest))
        step = (last.position_mm - first.position_mm) / gaps
        steps = np.array([step, plane[3:6] * plane[6], plane[:3] * plane[7]])
        return Grid((gaps + 1, int(plane[8]), int(plane[9])), first.position_mm, steps)

    def stack(self, convert: Callable[[int, Array], Array], dtype: DTypeLike) -> Volume:
        """Decode the pixels. `convert(i, stored)` gives the values of slice i."""
        most = MAX_PET_VOXELS if self.modality == "PT" else MAX_VOXELS
        check_size(*self.grid.shape, what=self.name, most=most)
        depths = np.linspace(self.depths_mm[0], self.depths_mm[-1], self.grid.shape[0])
        nearest = np.searchsorted((self.depths_mm[1:] + self.depths_mm[:-1]) / 2, depths)
        array = np.empty(self.grid.shape, dtype)
        for z, i in enumerate(nearest.tolist()):
            with decoding(f"An image of {self.name}"):
                array[z] = convert(i, stored_values(self.slices[i]))
        return Volume(array, self.grid).upright()


def stored_values(piece: Slice) -> Array:
    image = piece.image
    deferred = image.get_item("PixelData", keep_deferred=True)
    plugin = PLUGIN_OF_SYNTAX.get(image.file_meta.TransferSyntaxUID, "")
    values = pixel_array(image, index=piece.frame, decoding_plugin=plugin)
    if piece.tags is image:
        image["PixelData"] = deferred  # Or every slice would be held twice.
    return values


def normal_of(piece: Slice) -> Floats:
    return np.cross(piece.plane[:3], piece.plane[3:6])


def group_series(slices: Iterable[Slice]) -> list[Series]:
    """Of each series' orientations and matrix sizes, keep the commonest: the rest are strays."""
    planes: dict[str, list[list[Slice]]] = defaultdict(list)
    for piece in slices:
        groups = planes[text(piece.tags, "SeriesInstanceUID")]
        for group in groups:
            if (
                max(abs(a - b) for a, b in zip(piece.plane, group[0].plane, strict=True))
                < SAME_PLANE
            ):
                group.append(piece)
                break
        else:
            groups.append([piece])
    return [Series(_in_order(max(groups, key=len))) for _, groups in sorted(planes.items())]


def _in_order(slices: list[Slice]) -> list[Slice]:
    """Sort by position, dropping copies that differ in nothing but their UID."""
    normal = normal_of(slices[0])
    ordered: list[Slice] = []
    for piece in sorted(slices, key=lambda piece: piece.position_mm @ normal):
        if not ordered or not _is_copy(piece, ordered[-1]):
            ordered.append(piece)
    return ordered


def _is_copy(piece: Slice, other: Slice) -> bool:
    if np.abs(piece.position_mm - other.position_mm).max() > SAME_POSITION_MM:
        return False
    telling = ("AcquisitionTime", "FrameReferenceTime", "RescaleSlope", "PatientWeight")
    if any(text(piece.tags, keyword) != text(other.tags, keyword) for keyword in telling):
        return False
    with decoding("An image"):
        return np.array_equal(stored_values(piece), stored_values(other))
