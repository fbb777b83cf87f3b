"""Operations on masks, with sizes in millimetres."""

import math
from collections.abc import Iterator

import cc3d
import edt
import numpy as np
from scipy import ndimage

from casekin.arrays import Floats, Integers, Mask
from casekin.imaging.volume import Grid, Volume

IN_PLANE = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def distance_to(mask: Volume) -> Floats:
    """Each voxel's distance to the mask, in mm."""
    if not mask.array.any():
        return np.full(mask.grid.shape, np.inf, np.float32)
    outside = np.ascontiguousarray(~mask.array)
    return np.asarray(edt.edt(outside, anisotropy=mask.grid.spacing_mm.tolist()))


def near(mask: Volume, radius_mm: float) -> Mask:
    """Where `distance_to` is within a radius. Short ones, in cubic voxels, square in a byte."""
    spacing = mask.grid.spacing_mm
    most = int((radius_mm / spacing[0]) ** 2 + 1e-6)
    if most > 120 or np.ptp(spacing) > 1e-6:
        return distance_to(mask) <= radius_mm
    squares = ~mask.array * np.uint8(127)
    for axis in range(3):
        least, before = np.moveaxis(squares, axis, 0), np.moveaxis(squares.copy(), axis, 0)
        for step in range(1, math.isqrt(most) + 1):
            farther = before + np.uint8(step**2)
            np.minimum(least[step:], farther[:-step], out=least[step:])
            np.minimum(least[:-step], farther[step:], out=least[:-step])
    return squares <= most


def padded(mask: Volume, margin_mm: float) -> Volume:
    widths = np.ceil(margin_mm / mask.grid.spacing_mm).astype(int)
    array = np.pad(mask.array, [(width, width) for width in widths])
    return Volume(array, Grid(array.shape, mask.grid.to_mm(-widths), mask.grid.steps_mm))


def dilated(mask: Volume, radius_mm: float) -> Volume:
    """The result's grid grows to hold it."""
    roomy = padded(mask, radius_mm)
    return roomy.holding(near(roomy, radius_mm))


def widened(mask: Volume, radius_mm: float) -> Volume:
    """Roughly dilated."""
    return dilated(halved(mask) if mask.grid.spacing_mm.max() < 3 else mask, radius_mm)


def eroded(mask: Volume, radius_mm: float) -> Volume:
    return mask.holding(~near(mask.holding(~mask.array), radius_mm))


def closed(mask: Volume, radius_mm: float) -> Volume:
    return eroded(dilated(padded(mask, 1), radius_mm), radius_mm).trimmed()


def shell(mask: Volume, inner_mm: float, outer_mm: float) -> Volume:
    roomy = padded(mask, outer_mm)
    distances = distance_to(roomy)
    return roomy.holding((distances > inner_mm) & (distances <= outer_mm))


def halved(mask: Volume) -> Volume:
    """Every other voxel along each axis, for questions that need no fine answer."""
    return mask.cropped((slice(None, None, 2),) * 3)


def enclosed(mask: Mask) -> Mask:
    """The parts of a mask that do not reach the edge of their axial slice."""
    inside = np.empty_like(mask)
    framed = np.ones(np.add(mask.shape[1:], 2), np.bool_)
    for z, section in enumerate(mask):
        framed[1:-1, 1:-1] = section
        labels = cc3d.connected_components(framed, connectivity=4)
        inside[z] = section & (labels[1:-1, 1:-1] != labels[0, 0])
    return inside


def filled(mask: Volume) -> Volume:
    """Fill the holes of each axial slice."""
    return mask.holding(mask.array | enclosed(~mask.array))


def components(mask: Volume, least_ml: float = 0, connectivity: int = 6) -> Iterator[Volume]:
    """Yield the connected parts, largest first, each on its own tight grid."""
    if not mask.array.any():
        return
    labels: Integers = cc3d.connected_components(
        np.ascontiguousarray(mask.array), connectivity=connectivity
    )
    counts, boxes = np.bincount(labels[mask.array])[1:], ndimage.find_objects(labels)
    for part in np.argsort(-counts, kind="stable"):
        if counts[part] * mask.grid.voxel_ml < least_ml:
            return
        yield Volume(labels[boxes[part]] == part + 1, mask.grid.cropped(boxes[part]))


def share_of(own: Mask, others: Mask, values: Floats, region: Mask) -> Mask:
    """What falls to `own` when a region is divided along the valleys between it and others."""
    from skimage.segmentation import watershed  # Slow to import.

    return np.asarray(watershed(-values, np.where(own, 1, 2 * others), mask=region) == 1)


def placed(mask: Volume, grid: Grid) -> Mask:
    """Show a mask on another grid. On the same lattice this is a copy, with no interpolation."""
    array = np.zeros(grid.shape, np.bool_)
    paint(array, grid, mask, True)
    return array


def paint(array: Integers | Mask, grid: Grid, mask: Volume, value: int) -> None:
    if 0 in mask.grid.shape:
        return
    box = grid.box_around(mask.grid)
    window, offset = grid.cropped(box), grid.to_index(mask.grid.origin_mm)
    same_steps = np.allclose(grid.steps_mm, mask.grid.steps_mm)
    if same_steps and np.allclose(offset, np.rint(offset), atol=1e-4):
        array[box][mask.array[mask.grid.box_around(window)]] = value
    else:
        array[box][mask.resampled(window).array] = value


def union(masks: list[Volume], grid: Grid) -> Volume:
    """Join masks on the lattice of `grid`, and inside it."""
    array = np.zeros(grid.shape, np.bool_)
    for mask in masks:
        paint(array, grid, mask, True)
    return Volume(array, grid).trimmed()


def joined(masks: list[Volume]) -> Volume:
    """Their union, on the first one's lattice."""
    if len(masks) == 1:
        return masks[0]
    (low, high), corners = masks[0].grid.bounds_mm, [mask.grid.bounds_mm for mask in masks]
    reach = max(
        (low - np.min(corners, axis=(0, 1))).max(), (np.max(corners, axis=(0, 1)) - high).max()
    )
    return union(masks, padded(masks[0], reach).grid)


def sides(mask: Volume, midline_mm: float) -> tuple[Volume, Volume]:
    """The parts on the patient's right and left."""
    is_right = mask.grid.coordinates_mm()[0] < midline_mm
    return mask.holding(mask.array & is_right).trimmed(), mask.holding(
        mask.array & ~is_right
    ).trimmed()
