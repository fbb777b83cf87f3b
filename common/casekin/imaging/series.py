"""Check that slices make a volume, and stack them by position."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from pydicom import Dataset, uid
from pydicom.pixels.utils import pixel_array
from scipy import ndimage

from casekin.arrays import Array, Floats
from casekin.errors import InputError
from casekin.imaging.frames import MODALITY_OF_CLASS, Slice
from casekin.imaging.limits import MAX_EXTENT_MM, MAX_PET_VOXELS, MAX_VOXELS, check_size
from casekin.imaging.tags import decoding, named, number, text, words
from casekin.imaging.volume import Grid, Volume
from casekin.wording import counted

FEWEST_SLICES = 3
SAME_PLANE = 1e-3  # Cosines and spacings are rounded differently from slice to slice.
SAME_POSITION_MM = 0.02
WIDEST_STEP = 1.5  # Times the usual step. Bed joins vary by a few percent; a gap doubles it.
RUN = 3  # So many equal steps are a spacing of their own.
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
    left_out: int = 0  # Images that repeat a position, or lie in another plane.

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

    @property
    def shortfall(self) -> int:
        """Against NumberOfSlices, which is only the most that a PET may have."""
        expected = int(number(self.tags, "NumberOfSlices") or 0) if self.modality == "PT" else 0
        return max(0, expected - len(self.slices) - self.left_out)

    @property
    def remarks(self) -> list[str]:
        remarks = {
            "has lossy compression": self.is_lossy,
            f"has {counted(self.left_out, 'more image')}, left out for repeating a position or "
            "lying in another plane": self.left_out,
            f"has {counted(self.shortfall, 'slice')} fewer than {named('NumberOfSlices')} allows, "
            "so its end may be missing": self.shortfall,
        }
        return [f"{self.name} {remark}." for remark, holds in remarks.items() if holds]

    @cached_property
    def fault(self) -> str | None:
        """Why these slices are not a volume, if they are not."""
        count, steps = len(self.slices), np.diff(self.depths_mm)
        if count < FEWEST_SLICES:
            return f"{self.name} has only {count} slice(s). Send the whole series."
        if steps.min() < SAME_POSITION_MM:
            kind = (words(self.tags, "SeriesType") or [""])[0]
            kind = kind.lower() if kind in ("DYNAMIC", "GATED") else "dynamic or gated"
            return (
                f"{self.name} is {kind}: it has several images at one position. "
                "Send a static reconstruction."
            )
        if (gap := _first_gap(steps)) is not None:
            return (
                f"{self.name} has missing slices: a gap of {steps[gap]:.1f} mm at "
                f"z = {self.slices[gap].position_mm[2]:.0f} mm. Send the series again."
            )
        return self._geometry_fault()

    def _geometry_fault(self) -> str | None:
        spacings = [mm for piece in self.slices for mm in piece.plane[6:8]]
        if min(spacings) <= 0 or not 0.99 < np.linalg.norm(self.normal) < 1.01:
            tags = f"{named('PixelSpacing')} or {named('ImageOrientationPatient')}"
            return f"{self.name} has an impossible {tags}."
        grid = self.grid
        if (np.subtract(*grid.bounds_mm[::-1])[::-1] > MAX_EXTENT_MM).any():
            return f"{self.name} claims to span more than the limit of {MAX_EXTENT_MM} mm."
        cosine = grid.steps_mm[0] @ self.normal / grid.spacing_mm[0] / np.linalg.norm(self.normal)
        if self.modality == "PT" and cosine < STRAIGHT_COSINE:
            return f"{self.name} has a gantry tilt. Send an untilted reconstruction."
        return None

    @cached_property
    def grid(self) -> Grid:
        """That of the widest field of view, along the line that most slices follow."""
        depths, positions = self.depths_mm, np.array([s.position_mm for s in self.slices])
        even = np.linspace(depths[0], depths[-1], len(depths))
        gaps = len(depths) - 1
        if np.abs(depths - even).max() > self.step_mm / 4:
            # Uneven slices get a finer grid, on which none is skipped.
            finest = max(float(np.diff(depths).min()), float(np.quantile(np.diff(depths), 0.1)) / 2)
            gaps = int(np.ceil((even[-1] - even[0]) / finest))
        direction = np.median(np.diff(positions, axis=0) / np.diff(depths)[:, None], axis=0)
        planes = np.array([piece.plane for piece in self.slices])
        fields = np.round(planes[:, 6:].prod(axis=1) / planes[:, 6:].prod(axis=1).max(), 2)
        widest = np.flatnonzero(fields == 1)
        plane = planes[base := widest[len(widest) // 2]]
        origin = positions[base] - direction * (depths[base] - depths[0])
        steps = [
            direction * (even[-1] - even[0]) / gaps,
            plane[3:6] * plane[6],
            plane[:3] * plane[7],
        ]
        return Grid((gaps + 1, int(plane[8]), int(plane[9])), origin, np.array(steps))

    def stack(self, convert: Callable[[int, Array], Array], dtype: DTypeLike) -> Volume:
        """Decode the pixels. `convert(i, stored)` gives the values of slice i."""
        most = MAX_PET_VOXELS if self.modality == "PT" else MAX_VOXELS
        check_size(*self.grid.shape, what=self.name, most=most)
        depths = np.linspace(self.depths_mm[0], self.depths_mm[-1], self.grid.shape[0])
        nearest = np.searchsorted((self.depths_mm[1:] + self.depths_mm[:-1]) / 2, depths)
        array = np.empty(self.grid.shape, dtype)
        for z, i in enumerate(nearest.tolist()):
            if z and i == nearest[z - 1]:
                array[z] = array[z - 1]
                continue
            with decoding(f"An image of {self.name}"):
                array[z] = self._in_field(self.slices[i], convert(i, stored_values(self.slices[i])))
        return Volume(array, self.grid).upright()

    def _in_field(self, piece: Slice, values: Array) -> Array:
        """Resampled, if its field of view is not the grid's."""
        spacing = self.grid.spacing_mm[1:]
        corner, scales = self.grid.to_index(piece.position_mm)[1:], spacing / piece.plane[6:8]
        is_alike = values.shape == self.grid.shape[1:] and abs(scales - 1).max() < SAME_PLANE
        if is_alike and abs(corner * spacing).max() < OFF_LINE_MM:
            return values
        outside, shape = float(values.min()), self.grid.shape[1:]
        moved = ndimage.affine_transform(
            values, scales, -corner * scales, shape, order=1, cval=outside
        )
        return np.asarray(moved)


def _first_gap(steps: Floats) -> int | None:
    """A wide step is no gap if the slices before it, or after it, are as far apart."""
    for i in np.flatnonzero(steps > WIDEST_STEP * np.quantile(steps, 0.1)).tolist():
        runs = steps[max(0, i - RUN) : i], steps[i + 1 : i + 1 + RUN]
        if not any(len(run) == RUN and steps[i] <= WIDEST_STEP * run.min() for run in runs):
            return int(i)
    return None


def stored_values(piece: Slice) -> Array:
    image = piece.image
    deferred = image.get_item("PixelData", keep_deferred=True)
    plugin = PLUGIN_OF_SYNTAX.get(image.file_meta.TransferSyntaxUID, "")
    if image.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit and image.BitsStored > 8:
        raise InputError(
            f"Images in {uid.JPEGExtended12Bit.name} ({uid.JPEGExtended12Bit}) cannot be decoded. "
            "Send them in a lossless transfer syntax."
        )
    values = pixel_array(image, index=piece.frame, decoding_plugin=plugin)
    if piece.tags is image:
        image["PixelData"] = deferred  # Or every slice would be held twice.
    return values


def normal_of(piece: Slice) -> Floats:
    return np.cross(piece.plane[:3], piece.plane[3:6])
