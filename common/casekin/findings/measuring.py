"""Measure a scan's regions."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from casekin.anatomy.organs import MAIN_ORGANS, ORGANS
from casekin.anatomy.placing import Places, with_detectors_word
from casekin.anatomy.sites import ELSEWHERE, LUNGS, lineage, lung_or_site
from casekin.api.findings import Candidate, Case, Lesion, NormalUptake, Organ, Point
from casekin.arrays import as_point
from casekin.findings.borders import Borders, unnotched_lungs
from casekin.findings.peak import suv_peak
from casekin.findings.shape import measure_shape
from casekin.findings.texture import measure_texture
from casekin.imaging.ct import SPACING_MM
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.chest import cut_ends, whole_extent
from casekin.segmentation.lesions import Focus
from casekin.segmentation.regions import Regions
from casekin.segmentation.zones import VAGUE

CT_BINS = {"low": -1000, "width": 25, "bins": 56}
PET_BINS = 32  # Over each lesion's own range, so that texture does not repeat its SUV.
WHOLE_BRAIN_ML = 700
SHAPE_MARGIN_MM = 4


def measure_case(ct: Volume | None, suv: Volume | None, regions: Regions, sex: str = "") -> Case:
    masks = {name: regions.organs[name] for name in ORGANS if name in regions.organs}
    organs = {name: _organ(name, mask, ct, suv, regions) for name, mask in masks.items()}
    if "mediastinum" in organs and any(organs[name].cut_off for name in LUNGS & organs.keys()):
        organs["mediastinum"] = replace(organs["mediastinum"], cut_off=True)
    borders = Borders(masks if ct else masks | unnotched_lungs(regions.outlined))
    gaps = {
        f"{first}-{second}": borders.gap_mm(first, borders.tree(second).data)
        for first, second in itertools.combinations(MAIN_ORGANS, 2)
        if {first, second} <= regions.outlined.keys()
    }
    quality = regions.quality
    case = Case(
        list(organs.values()),
        gaps,
        [_lesion(one, suv, borders) for one in regions.lesions if suv],
        [_focus(one, one.site, suv, borders) for one in regions.candidates if suv],
        regions.body.midline_mm,
        [_normal(one, suv) for one in regions.normal if suv],
        regions.assessment,
        quality.seen,
        quality.limits,
        quality.references,
        quality.sul_per_suv,
        quality.uptake_minutes,
        quality.lacks,
        heights_of(suv.grid) if suv else None,
        regions.unheeded,
        sex,
    )
    return with_sites(case)


def heights_of(scan: Grid) -> tuple[float, float]:
    return float(scan.bounds_mm[0][2]), float(scan.bounds_mm[1][2])


def with_sites(case: Case) -> Case:
    """Where the CT tells only the part of the body, or not even that, the atlas names the site."""

    def named(foci: Sequence[Any]) -> list[Any]:
        return [
            replace(one, site=lung_or_site(name))
            if one.site in VAGUE and (one.site == ELSEWHERE or one.site not in lineage(name))
            else one
            for one, name in zip(foci, Places.of(case, foci).names, strict=True)
        ]

    kinds = ("lesions", "candidates", "normal_uptake")
    return replace(case, **{kind: named(getattr(case, kind)) for kind in kinds})  # type: ignore[arg-type]


def outlined_organ(name: str, mask: Volume, scan: Grid) -> Organ:
    """What a mask tells by itself."""
    low, high = whole_extent(mask, scan) if name in LUNGS else mask.grid.bounds_mm
    cut_off = any(cut_ends(mask, scan)) or (name == "brain" and mask.volume_ml < WHOLE_BRAIN_ML)
    profiles = (mask.array.sum(axis=others) for others in ((1, 2), (0, 2), (0, 1)))
    centroid = mask.grid.to_mm([np.average(np.arange(len(one)), weights=one) for one in profiles])
    box = as_point(low), as_point(high)
    return Organ(name, mask.volume_ml, None, None, None, as_point(centroid), *box, cut_off)


def _organ(
    name: str, mask: Volume, ct: Volume | None, suv: Volume | None, regions: Regions
) -> Organ:
    if name in regions.body.estimated and suv:
        return replace(outlined_organ(name, mask, suv.grid), estimated=True)
    if ct is None or name not in MAIN_ORGANS:
        return outlined_organ(name, mask, (ct or suv or mask).grid)
    key = name, mask.volume_ml, *mask.grid.origin_mm
    if key not in regions.body.measured:
        shape, scanned = measure_shape(mask), ct.cropped(ct.grid.box_around(mask.grid))
        regions.body.measured[key] = replace(
            outlined_organ(name, mask, ct.grid),
            surface_mm2=shape.surface_mm2,
            length_mm=shape.length_mm,
            texture=measure_texture(scanned.array, morph.placed(mask, scanned.grid), **CT_BINS),
        )
    return regions.body.measured[key]


def _basics(voxels: Volume, suv: Volume) -> tuple[float, float, Point, Point]:
    """Its volume, its SUV maximum, its centroid and its hottest point."""
    values = suv.at(points := voxels.points_mm())
    places = as_point(points.mean(axis=0)), as_point(points[values.argmax()])
    return voxels.volume_ml, float(values.max()), *places


def _focus(focus: Focus, site: str, suv: Volume, borders: Borders) -> Candidate:
    basics = _basics(focus.voxels, suv)
    within = with_detectors_word(borders.within(np.array([basics[2]]))[0], str(site))
    return Candidate(str(site), *basics, within, focus.is_drawn)


def _normal(focus: Focus, suv: Volume) -> NormalUptake:
    basics = _basics(focus.voxels, suv)
    return NormalUptake(str(focus.site), *basics, is_drawn=focus.is_drawn, organ=str(focus.source))


def _lesion(focus: Focus, suv: Volume, borders: Borders) -> Lesion:
    voxels, site = focus.voxels, lung_or_site(focus.named_site or focus.site)
    basics, points, organs = _focus(focus, site, suv, borders), voxels.points_mm(), borders.main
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
        suv_peak=suv_peak(suv, voxels),
        suv_variation=float(values.std() / values.mean()) if values.mean() > 0 else 0.0,
        centroid_mm=basics.centroid_mm,
        peak_mm=basics.peak_mm,
        gap_mm=gaps[organ] if organ else None,
        within={focus.named_site: 1.0} if focus.named_site else basics.within,
        name=focus.name,
        kind=focus.kind,
        is_drawn=focus.is_drawn,
    )
