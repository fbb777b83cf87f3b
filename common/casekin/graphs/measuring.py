"""Measure a scan's regions."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from casekin.api.findings import ORGAN_PAIRS, ORGANS, Candidate, Case, Lesion, Organ, pair_name
from casekin.api.sites import LUNGS
from casekin.arrays import Floats, as_point
from casekin.graphs.shape import measure_shape
from casekin.graphs.texture import measure_texture
from casekin.imaging.ct import SPACING_MM
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.chest import cut_ends, whole_extent
from casekin.segmentation.lesions import Focus
from casekin.segmentation.regions import Regions

CT_BINS = {"low": -1000, "width": 25, "bins": 56}
PET_BINS = 32  # Over each lesion's own range, so that texture does not repeat its SUV.
WHOLE_BRAIN_ML = 700
SHAPE_MARGIN_MM = 4


def measure_case(ct: Volume, suv: Volume | None, regions: Regions) -> Case:
    masks = {name: regions.organs[name] for name in ORGANS if name in regions.organs}
    organs = {name: _organ(name, mask, ct) for name, mask in masks.items()}
    if "mediastinum" in organs and any(organs[name].cut_off for name in LUNGS & organs.keys()):
        organs["mediastinum"] = replace(organs["mediastinum"], cut_off=True)
    borders = {
        name: KDTree(_border_mm(mask), balanced_tree=False, compact_nodes=False)
        for name, mask in masks.items()
    }
    gaps = {
        pair_name(first, second): _gap_mm(borders[first], borders[second].data)
        for first, second in ORGAN_PAIRS
        if first in masks and second in masks
    }
    lesions, candidates = [], []
    if suv is not None:
        lesions = [_lesion(focus, suv, masks, borders) for focus in regions.lesions if masks]
        candidates = [_candidate(focus, suv) for focus in regions.candidates]
    return Case(list(organs.values()), gaps, lesions, candidates, regions.midline_mm)


def _organ(name: str, mask: Volume, ct: Volume) -> Organ:
    shape = measure_shape(mask)
    scanned = ct.cropped(ct.grid.box_around(mask.grid))
    texture = measure_texture(scanned.array, morph.placed(mask, scanned.grid), **CT_BINS)
    low, high = whole_extent(mask, ct.grid) if name in LUNGS else mask.grid.bounds_mm
    cut_off = any(cut_ends(mask, ct.grid)) or (name == "brain" and mask.volume_ml < WHOLE_BRAIN_ML)
    return Organ(
        name,
        mask.volume_ml,
        shape.surface_mm2,
        shape.length_mm,
        texture,
        as_point(shape.centroid_mm),
        as_point(low),
        as_point(high),
        cut_off=cut_off,
    )


def _candidate(focus: Focus, suv: Volume) -> Candidate:
    points = focus.voxels.points_mm()
    values = suv.at(points)
    centroid, peak = as_point(points.mean(axis=0)), as_point(points[values.argmax()])
    return Candidate(str(focus.site), focus.voxels.volume_ml, float(values.max()), centroid, peak)


def _lesion(
    focus: Focus, suv: Volume, organs: dict[str, Volume], borders: dict[str, KDTree]
) -> Lesion:
    basics, points = _candidate(focus, suv), focus.voxels.points_mm()
    values = suv.at(points).astype(np.float64)
    overlaps = {name: float(mask.at(points).mean()) for name, mask in organs.items()}
    gaps = {name: 0.0 if overlaps[name] else _gap_mm(borders[name], points) for name in organs}
    nearest = min(organs, key=lambda name: (-overlaps[name], gaps[name]))
    organ = str(focus.site) if focus.site in organs else nearest

    # Shape and texture are taken on isotropic voxels, so that the scanner's do not show.
    low, high = focus.voxels.grid.bounds_mm
    grid = Grid.spanning(low - SHAPE_MARGIN_MM, high + SHAPE_MARGIN_MM, SPACING_MM)
    fine = focus.voxels.resampled(grid)
    fine = fine if fine.array.any() else focus.voxels
    shape = measure_shape(fine)
    width = max(float(np.ptp(values)), 1e-6) / PET_BINS
    uptake = suv.resampled(fine.grid).array
    return Lesion(
        organ=organ,
        outside=focus.site != organ,
        site=basics.site,
        volume_ml=basics.volume_ml,
        surface_mm2=shape.surface_mm2,
        length_mm=shape.length_mm,
        sphericity=shape.sphericity,
        homogeneity=measure_texture(uptake, fine.array, values.min(), width, PET_BINS).homogeneity,
        suv_max=basics.suv_max,
        suv_mean=float(values.mean()),
        suv_variation=float(values.std() / values.mean()) if values.mean() > 0 else 0.0,
        centroid_mm=basics.centroid_mm,
        peak_mm=basics.peak_mm,
        gap_mm=gaps[organ],
    )


def _border_mm(mask: Volume) -> Floats:
    array = np.pad(mask.array, 1)
    inner = array[1:-1, 1:-1, 1:-1].copy()
    for axis in range(3):
        for shifted in (slice(0, -2), slice(2, None)):
            inner &= array[tuple(shifted if i == axis else slice(1, -1) for i in range(3))]
    return mask.holding(mask.array & ~inner).points_mm()


def _gap_mm(border: KDTree, points: Floats) -> float:
    """The least distance. A sample bounds it first, which spares the far points a search."""
    bound = border.query(points[:: max(1, len(points) // 100)])[0].min()
    return float(min(bound, border.query(points, distance_upper_bound=bound)[0].min()))
