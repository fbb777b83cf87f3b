"""Volumes as NIfTI files."""

import io
import itertools
import re
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import SimpleITK as sitk
from isal import igzip

from casekin.arrays import Array
from casekin.errors import InputError, is_machine_fault
from casekin.imaging.limits import MAX_LABELLED_VOXELS, check_size
from casekin.imaging.volume import Grid, Volume, bounding_box

LPS_FROM_RAS = np.array([-1, -1, 1])
MM_IN = {"meter": 1000, "micron": 0.001}
LABEL_TOLERANCE = 0.01  # Some tools store a label as a scaled byte.
MOST_LABELS = 2**16
LONGEST_HEADER = 2**18


def read_nifti(path: Path) -> Volume:
    with _opened(path) as (grid, slices):
        first = next(slices)
        kind = (np.float32 if first.dtype.kind == "f" else first.dtype, first.shape)
        array = np.fromiter(itertools.chain([first], slices), np.dtype(kind), grid.shape[0])
        return Volume(array, grid).upright()


def read_grid(path: Path) -> Grid:
    with _opened(path) as (grid, _):
        return grid


def label_names(path: Path) -> dict[int, str]:
    """From the table that TotalSegmentator and Connectome Workbench put before the voxels."""
    with _opened(path), path.open("rb") as file:
        head = _unpacked(file).read(LONGEST_HEADER)
    found = re.findall(rb'<Label Key="(\d{1,5})"[^>]*><!\[CDATA\[([^\]]{1,200})\]\]>', head)
    return {int(label): name.decode(errors="replace") for label, name in found if int(label)}


def check_nifti(path: Path) -> None:
    """That all of it can be read."""
    with _opened(path) as (_, slices):
        deque(slices, maxlen=0)


def read_label_map(path: Path) -> Volume:
    """Without its empty margins. It is read a slice at a time, as it may be mostly margin."""
    pieces, kept = {}, 0
    with _opened(path) as (grid, slices):
        for z, values in enumerate(slices):
            if values.any():
                _, rows, columns = bounding_box(values[None] != 0)
                pieces[z] = rows, columns, _as_labels(values[rows, columns])
                _check_labelled(kept := kept + pieces[z][2].nbytes)
    corners = [[z, r.start, c.start, z + 1, r.stop, c.stop] for z, (r, c, _) in pieces.items()]
    bounds = np.array(corners or [[0] * 6])
    first, stop = bounds.min(axis=0)[:3], bounds.max(axis=0)[3:]
    kind = np.result_type(np.uint8, *{labels.dtype for *_, labels in pieces.values()})
    _check_labelled(int(np.prod(stop - first)) * kind.itemsize)
    array = np.zeros(stop - first, kind)
    while pieces:
        z, (rows, columns, labels) = pieces.popitem()
        top, left = rows.start - first[1], columns.start - first[2]
        array[z - first[0], top : top + len(labels), left : left + labels.shape[1]] = labels
    return Volume(array, grid.cropped(tuple(map(slice, first, stop, strict=True)))).upright()


def write_nifti(volume: Volume, path: Path) -> None:
    grid = volume.grid
    image = sitk.GetImageFromArray(np.ascontiguousarray(volume.array))
    image.SetOrigin(grid.origin_mm.tolist())
    image.SetSpacing(grid.spacing_mm[::-1].tolist())
    image.SetDirection((grid.steps_mm / grid.spacing_mm[:, None])[::-1].T.ravel().tolist())
    sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Grid, Iterator[Array]]]:
    from nibabel import Nifti1Header, Nifti2Header  # Slow to import.

    with path.open("rb") as file:
        source = _unpacked(file)
        try:
            start = source.read(Nifti1Header.sizeof_hdr)
            kind: Any = Nifti2Header if start[4:7] == b"n+2" else Nifti1Header
            header = kind(start + source.read(kind.sizeof_hdr - len(start)), check=False)
            if header["magic"] != kind.single_magic:
                raise ValueError
            grid = _grid(header)
            yield grid, _slices(source, header, grid.shape)
        except InputError:
            raise
        except Exception as error:  # Its parser and gzip raise many kinds.
            if is_machine_fault(error):
                raise
            raise InputError(
                "The file is not a readable NIfTI volume (.nii or .nii.gz)."
            ) from error


def _unpacked(file: io.BufferedReader) -> Any:
    return igzip.IGzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _grid(header: Any) -> Grid:
    shape = header.get_data_shape()
    if len(shape) < 3 or np.prod(shape[3:]) != 1 or header.get_data_dtype().kind not in "iuf":
        raise InputError("The NIfTI file must hold one 3-D volume.")
    check_size(*shape[2::-1], what="The NIfTI file")
    if not (header["sform_code"] or header["qform_code"]):
        raise InputError("The NIfTI file has neither sform nor qform, so it lies nowhere.")
    unit_mm = MM_IN.get(header.get_xyzt_units()[0], 1)
    axes = header.get_best_affine()[:3].T.astype(np.float64) * LPS_FROM_RAS * unit_mm
    if min(shape) < 1 or not np.isfinite(axes).all() or not np.linalg.det(axes[:3]):
        raise ValueError
    return Grid(tuple(shape[2::-1]), axes[3], axes[2::-1])


def _slices(source: IO[bytes], header: Any, shape: tuple[int, ...]) -> Iterator[Array]:
    kind, (slope, intercept) = header.get_data_dtype(), header.get_slope_inter()
    source.seek(max(header.get_data_offset(), header.single_vox_offset))
    for _ in range(shape[0]):
        stored = np.frombuffer(source.read(kind.itemsize * shape[1] * shape[2]), kind)
        values = stored.reshape(shape[1:]).astype(kind.newbyteorder("="), copy=False)
        is_scaled = slope is not None and (slope, intercept or 0) != (1, 0)
        yield values * np.float32(slope) + np.float32(intercept or 0) if is_scaled else values


def _as_labels(values: Array) -> Array:
    whole = np.rint(values) if values.dtype.kind == "f" else values
    is_whole = (abs(values - whole) <= LABEL_TOLERANCE).all()
    if not (is_whole and whole.min() >= 0 and whole.max() < MOST_LABELS):
        raise InputError("The mask must hold whole-number labels, not an image or probabilities.")
    return whole.astype(np.min_scalar_type(int(whole.max())))


def _check_labelled(size: int) -> None:
    if size > MAX_LABELLED_VOXELS:
        raise InputError(
            f"The box around the mask's labels is over the limit of {MAX_LABELLED_VOXELS:,} "
            "voxels, or half of that with labels above 255. Send it at a coarser resolution."
        )
