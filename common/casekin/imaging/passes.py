"""Gather slices into series, each with one image at a position."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from casekin.imaging.frames import Slice
from casekin.imaging.series import (
    FEWEST_SLICES,
    SAME_PLANE,
    SAME_POSITION_MM,
    Series,
    normal_of,
    stored_values,
)
from casekin.imaging.tags import decoding, text

OVERLAP_MM = 0.4  # A slice this near to another pass's end only repeats it.


def group_series(slices: Iterable[Slice]) -> list[Series]:
    by_uid = defaultdict(list)
    for piece in slices:
        by_uid[text(piece.tags, "SeriesInstanceUID")].append(piece)
    return [_series(own) for _, own in sorted(by_uid.items())]


def _series(slices: list[Slice]) -> Series:
    """Of its orientations the commonest holds. A few images of another size are strays too."""
    parallel = max(_alike(slices, slice(6)), key=len)
    fields = _alike(parallel, slice(6, None))
    usable = [field for field in fields if len(field) >= FEWEST_SLICES] or fields
    kept = _in_order([piece for field in usable for piece in field])
    strays = len(slices) - sum(map(len, usable))
    joined = _joined(kept)
    return Series(joined, left_out=strays + len(kept) - len(joined))


def _alike(slices: list[Slice], part: slice) -> list[list[Slice]]:
    groups: list[list[Slice]] = []
    for piece in slices:
        for group in groups:
            pairs = zip(piece.plane[part], group[0].plane[part], strict=True)
            if max(abs(a - b) for a, b in pairs) < SAME_PLANE:
                group.append(piece)
                break
        else:
            groups.append([piece])
    return groups


def _joined(ordered: list[Slice]) -> list[Slice]:
    """The longest pass, and of each other one what lies beyond. A dynamic PET stays as it is."""
    depths = np.array([piece.position_mm for piece in ordered]) @ normal_of(ordered[0])
    is_repeat = np.append(False, np.diff(depths) < SAME_POSITION_MM)
    if Series(ordered).modality == "PT" and is_repeat.mean() > 0.4:
        return ordered
    passes = defaultdict(list)
    for index, piece in enumerate(ordered):
        size = np.round(piece.plane[6:], 2).tobytes()
        passes[text(piece.tags, "AcquisitionNumber"), size].append(index)
    is_kept, is_covered = np.zeros((2, len(ordered)), np.bool_)
    for own in sorted(passes.values(), key=lambda own: depths[own[0]] - depths[own[-1]]):
        is_kept[own] = ~is_covered[own] & np.append(True, np.diff(depths[own]) >= SAME_POSITION_MM)
        is_covered |= (depths > depths[own[0]] - OVERLAP_MM) & (
            depths < depths[own[-1]] + OVERLAP_MM
        )
    return [piece for piece, keep in zip(ordered, is_kept, strict=True) if keep]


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
