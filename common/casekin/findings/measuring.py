"""Measure a scan's regions."""

import itertools
from dataclasses import replace

import numpy as np

from casekin.anatomy.organs import ORGANS
from casekin.anatomy.placing import with_detectors_word
from casekin.anatomy.sites import LUNGS
from casekin.api.findings import Candidate, Case, Lesion, Organ
from casekin.arrays import as_point
from casekin.findings.borders import Borders
from casekin.findings.shape import measure_shape
from casekin.findings.texture import measure_texture
from casekin.imaging.ct import SPACING_MM
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.chest import cut_ends, whole_extent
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
    borders = Borders(masks)
    gaps = {
        f"{first}-{second}": borders.gap_mm(first, borders.trees[second].data)
        for first, second in itertools.combinations(masks, 2)
    }
    lesions, candidates = [], []
    if suv is not None and masks:
        lesions = [measure_lesion(one.voxels, one.site, suv, borders) for one in regions.lesions]
    if suv is not None:
        candidates = [_focus(one.voxels, one.site, suv, borders) for one in regions.candidates]
    return Case(list(organs.values()), gaps, lesions, candidates, regions.midline_mm)


def outlined_organ(name: str, mask: Volume, scan: Grid) -> Organ:
    """What a mask tells by itself."""
    low, high = whole_extent(mask, scan) if name in LUNGS else mask.grid.bounds_mm
    cut_off = any(cut_ends(mask, scan)) or (name == "brain" and mask.volume_ml < WHOLE_BRAIN_ML)
    profiles = (mask.array.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    centroid = mask.grid.to_mm([np.average(np.arange(len(one)), weights=one) for one in profiles])
    box = as_point(low), as_point(high)
    return Organ(name, mask.volume_ml, None, None, None, as_point(centroid), *box, cut_off)


def _organ(name: str, mask: Volume, ct: Volume) -> Organ:
    shape = measure_shape(mask)
    scanned = ct.cropped(ct.grid.box_around(mask.grid))
    texture = measure_texture(scanned.array, morph.placed(mask, scanned.grid), **CT_BINS)
    sizes = {"surface_mm2": shape.surface_mm2, "length_mm": shape.length_mm}
    return replace(outlined_organ(name, mask, ct.grid), texture=texture, **sizes)  # type: ignore[arg-type]


def _focus(voxels: Volume, site: str, suv: Volume, borders: Borders) -> Candidate:
    points = voxels.points_mm()
    values, centroid = suv.at(points), points.mean(axis=0)
    within = with_detectors_word(borders.within(centroid[None])[0], str(site))
    peak = as_point(points[values.argmax()])
    return Candidate(
        str(site), voxels.volume_ml, float(values.max()), as_point(centroid), peak, within
    )


def measure_lesion(voxels: Volume, site: str, suv: Volume, borders: Borders) -> Lesion:
    basics, points, organs = _focus(voxels, site, suv, borders), voxels.points_mm(), borders.masks
    values = suv.at(points).astype(np.float64)
    overlaps = {name: float(mask.at(points).mean()) for name, mask in organs.items()}
    gaps = {name: 0.0 if overlaps[name] else borders.gap_mm(name, points) for name in organs}
    nearest = min(organs, key=lambda name: (-overlaps[name], gaps[name]), default=None)
    organ = basics.site if site in organs else nearest

    # Shape and texture are taken on isotropic voxels, so that the scanner's do not show.
    low, high = voxels.grid.bounds_mm
    grid = Grid.spanning(low - SHAPE_MARGIN_MM, high + SHAPE_MARGIN_MM, SPACING_MM)
    fine = voxels.resampled(grid)
    fine = fine if fine.array.any() else voxels
    shape = measure_shape(fine)
    width = max(float(np.ptp(values)), 1e-6) / PET_BINS
    uptake = suv.resampled(fine.grid).array
    return Lesion(
        organ=organ,
        outside=site != organ,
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
        gap_mm=gaps[organ] if organ else None,
        within=basics.within,
    )
