"""Find the lungs in a CT, after Hu, Hoffman and Reinhardt (2001)."""

import numpy as np
from scipy import ndimage

from casekin.arrays import Array, Integers, Mask
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph

BONE_HU = 150
DENSE_HU = -250
GAS_HU = -930  # Lung always has vessels above this. Bowel gas and hollow couches do not.
SMALLEST_LUNG_ML = 100
SMALLEST_PIECE_ML = 40
THINNEST_LUNG_MM = 32  # Mean depth from front to back. Pockets in a couch or board are flatter.
WIDEST_AIRWAY_MM2 = 900
AIRWAY_OFFSET_MM = 32  # From the midline. The apices lie farther out.
LARGEST_AIRWAY_ML = 150  # Growing beyond this has leaked into the lungs.
AIRWAY_THRESHOLDS_HU = (-800, -860, -900, -940)
BOTH_LUNGS_REACH_MM = 65  # One lung may bulge across the midline, but not this far.
SEAM_REACH_MM = 60
SMOOTHING_MM = 7  # Closes over the vessels that enter at the border.


def find_lungs(ct: Volume) -> dict[str, Volume]:
    """Return `right_lung` and `left_lung`, where they are in view."""
    air = ct.holding(morph.enclosed(ct.array < optimal_threshold(ct.array)))
    parts = [part for part in morph.components(air, SMALLEST_LUNG_ML) if _is_lung(part, ct)]
    if not parts:
        return {}
    aerated = morph.union(parts, ct.grid)
    midline_mm = find_midline(ct, aerated)
    hounsfield = ct.array[ct.grid.box_around(aerated.grid)]
    lungs = aerated.holding(aerated.array & ~_airways(aerated, hounsfield, midline_mm))
    sides = split_lungs(lungs, ct, midline_mm)
    return {name: morph.filled(morph.closed(lung, SMOOTHING_MM)) for name, lung in sides.items()}


def optimal_threshold(hounsfield: Array) -> float:
    """Iterate to the value halfway between the means of air and of body."""
    sample, threshold = hounsfield[::4, ::2, ::2].ravel(), -500.0
    for _ in range(20):
        below = sample < threshold
        if below.all() or not below.any():
            break
        previous, threshold = threshold, (sample[below].mean() + sample[~below].mean()) / 2
        if abs(threshold - previous) < 1:
            break
    return threshold


def find_midline(ct: Volume, lungs: Volume) -> float:
    """The x that halves the chest's bone. Unlike the lungs' centre, it survives a pneumonectomy."""
    slab, depth, _ = ct.grid.box_around(lungs.grid, margin_mm=20)
    chest = morph.halved(ct.cropped((slab, depth, slice(None))))
    bone = chest.array > BONE_HU
    counts = (bone if bone.sum() * chest.grid.voxel_ml > 50 else chest.array > DENSE_HU).sum((0, 1))
    middle = np.searchsorted(np.cumsum(counts), counts.sum() / 2)
    return float(chest.grid.to_mm([0, 0, int(middle)])[0])


def split_lungs(lungs: Volume, ct: Volume, midline_mm: float) -> dict[str, Volume]:
    """Give each piece of lung to a side, cutting apart the pieces that hold both."""
    sides: dict[str, list[Volume]] = {"right_lung": [], "left_lung": []}
    for piece in morph.components(lungs, SMALLEST_PIECE_ML):
        offsets = piece.grid.coordinates_mm()[0].ravel() - midline_mm
        counts = piece.array.sum(axis=(0, 1))
        if min(-offsets[0], offsets[-1]) > BOTH_LUNGS_REACH_MM:
            tissue = ct.array[ct.grid.box_around(piece.grid)]
            right = np.arange(len(offsets)) < _seam(piece.array, tissue, offsets)[..., None]
            sides["right_lung"].append(piece.holding(piece.array & right))
            sides["left_lung"].append(piece.holding(piece.array & ~right))
        elif np.average(abs(offsets), weights=counts) > AIRWAY_OFFSET_MM or piece.volume_ml > 400:
            sides["right_lung" if offsets @ counts < 0 else "left_lung"].append(piece)
    return {name: morph.union(pieces, lungs.grid) for name, pieces in sides.items() if pieces}


def _is_lung(part: Volume, ct: Volume) -> bool:
    if part.array.sum() / part.array.any(axis=1).sum() * ct.grid.spacing_mm[1] < THINNEST_LUNG_MM:
        return False
    coarse = morph.halved(part)
    core = ct.at(morph.eroded(morph.padded(coarse, 1), 5).points_mm())
    around = ct.at(morph.shell(coarse, 4.5, 9).points_mm(), fill=9999)
    around = around[around < 9999]
    has_tissue = len(core) > 0 and (core > GAS_HU).mean() > 0.15
    return bool(has_tissue and (around > DENSE_HU).mean() > 0.6)


def _airways(aerated: Volume, hounsfield: Array, midline_mm: float) -> Mask:
    """The trachea and main bronchi: narrow in every slice, central, and darker than lung."""
    offsets = abs(aerated.grid.coordinates_mm()[0].ravel() - midline_mm)
    spacing_mm = aerated.grid.spacing_mm[0]
    sections, _ = ndimage.label(
        ndimage.binary_erosion(aerated.array, morph.IN_PLANE), morph.IN_PLANE
    )
    is_narrow = np.bincount(sections.ravel()) * spacing_mm**2 < WIDEST_AIRWAY_MM2
    is_narrow[0] = False
    central = []
    for tube in morph.components(aerated.holding(is_narrow[sections]), 0.5, connectivity=26):
        is_long = tube.grid.shape[0] * spacing_mm >= 12
        if is_long and abs(tube.points_mm()[:, 0] - midline_mm).mean() < AIRWAY_OFFSET_MM:
            central.append(tube)
    if not central:
        return np.zeros_like(aerated.array)
    airways = morph.union(central, aerated.grid)
    seeds = airways.points_mm()
    for threshold in AIRWAY_THRESHOLDS_HU:
        dark = aerated.holding(aerated.array & (hounsfield < threshold) & (offsets < SEAM_REACH_MM))
        grown = [part for part in morph.components(dark, 1) if part.at(seeds).any()]
        if sum(part.volume_ml for part in grown) < LARGEST_AIRWAY_ML:
            airways = morph.union([airways, *grown], aerated.grid)
            break
    return morph.placed(morph.dilated(airways, 2.3 * spacing_mm), aerated.grid)


def _seam(lungs: Mask, hounsfield: Array, offsets_mm: Array) -> Integers:
    """Each slice's front-to-back path through the least dark lung. Its x at each (z, y)."""
    band = np.flatnonzero(abs(offsets_mm) < SEAM_REACH_MM)
    darkness = np.clip(-hounsfield[..., band] / 1000, 0.3, 1) ** 2
    cost = lungs[..., band] * darkness + 2e-4 * abs(offsets_mm[band])
    for y in range(1, cost.shape[1]):
        cost[:, y] += ndimage.minimum_filter1d(cost[:, y - 1], 5, axis=1, mode="nearest")
    seam = np.empty(cost.shape[:2], np.intp)
    seam[:, -1] = cost[:, -1].argmin(axis=1)
    for y in range(cost.shape[1] - 2, -1, -1):
        steps = np.clip(seam[:, y + 1, None] + np.arange(-2, 3), 0, len(band) - 1)
        best = np.take_along_axis(cost[:, y], steps, axis=1).argmin(axis=1)
        seam[:, y] = steps[np.arange(len(steps)), best]
    return band[seam]
