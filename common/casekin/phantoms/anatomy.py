"""A phantom's organs: invented, or taken from a real label map with the rest filled in."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from casekin.anatomy.body import APEX_MM, BLADDER_FLOOR_MM, CHEST_MM
from casekin.arrays import Floats, Mask
from casekin.errors import InputError
from casekin.imaging.label_maps import parse_legend
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

SPACING_MM = (3.5, 3.5, 5.0)
FIELD_MM = 448
CHIN_MM, BRAIN_FLOOR_MM = 310, np.array([0, -30, 365])  # In the standard body.
THIGHS_MM = 480  # Below the lungs.
DEFAULT_LEGEND = "1=lung,2=tumour"
PARTS = (
    "lung", "tumour", "heart", "liver", "spleen", "kidney", "bladder", "brain", "stomach",
    "prostate", "salivary_gland",
)  # fmt: skip
# Where organs lie, as boxes from 0 to 1 across the lungs' (x, y, z).
TYPICAL_BOXES = {
    "heart": [((0.31, 0.07, 0.10), (0.82, 0.64, 0.60))],
    "liver": [((-0.01, 0.03, -0.46), (0.70, 0.92, 0.30))],
    "spleen": [((0.70, 0.50, -0.20), (0.98, 0.91, 0.18))],
    "kidney": [((0.12, 0.55, -0.52), (0.34, 0.86, -0.05)), ((0.66, 0.55, -0.47), (0.88, 0.86, 0))],
    "bladder": [((0.36, 0.37, -1.36), (0.64, 0.74, -1.12))],
    "brain": [((0.24, -0.16, 1.52), (0.76, 0.70, 2.04))],
    "stomach": [((0.55, 0.15, -0.30), (0.88, 0.55, 0.10))],
}


@dataclass(frozen=True)
class Anatomy:
    grid: Grid
    low_mm: Floats  # The lungs' box.
    high_mm: Floats
    parts: dict[str, Mask]

    def at(self, relative: ArrayLike) -> Floats:
        return self.low_mm + np.asarray(relative, np.float64) * (self.high_mm - self.low_mm)

    def relative_coordinates(self) -> list[Floats]:
        axes = zip(self.grid.coordinates_mm(), self.low_mm, self.high_mm, strict=True)
        return [((axis - low) / (high - low)).astype(np.float32) for axis, low, high in axes]

    def ellipsoid(self, centre_mm: Floats, radii_mm: ArrayLike) -> Mask:
        axes = zip(self.grid.coordinates_mm(), centre_mm, np.broadcast_to(radii_mm, 3), strict=True)
        x, y, z = (((axis - c) / r).astype(np.float32) ** 2 for axis, c, r in axes)
        return np.asarray(x + y <= 1 - z)

    def from_standard(self, points_mm: ArrayLike) -> Floats:
        """By the lungs' box and the bladder's floor, with the head where the brain is."""
        points = np.asarray(points_mm, np.float64)
        headward = np.interp(points[..., 2:], (APEX_MM, CHIN_MM), (0, 1))
        return np.asarray(self._upright(points) + headward * self._lean_mm)

    def _upright(self, points_mm: Floats) -> Floats:
        return np.asarray(self.at([0.5, 0.5, 1]) + (points_mm - [0, 0, APEX_MM]) * self._scales)

    @cached_property
    def _lean_mm(self) -> Floats:
        if not (brain := Volume(self.parts["brain"], self.grid).points_mm()).size:
            return np.zeros(3)
        floor_mm = np.append(brain[:, :2].mean(axis=0), brain[:, 2].min())
        return np.asarray(floor_mm - self._upright(BRAIN_FLOOR_MM))

    @cached_property
    def _scales(self) -> Floats:
        levels = self.grid.coordinates_mm()[2][self.parts["bladder"].any(axis=(1, 2))]
        along = (
            (self.high_mm[2] - levels.min()) / (APEX_MM - BLADDER_FLOOR_MM) if levels.size else 1
        )
        return np.append((self.high_mm - self.low_mm)[:2] / CHEST_MM, along)

    def spine_front_mm(self, z_mm: Floats) -> Floats:
        """The spine curves forward towards the neck, and at the waist."""
        height = np.clip((z_mm - self.low_mm[2]) / (self.high_mm[2] - self.low_mm[2]), 0.5, 1.15)
        waist_mm = np.interp(z_mm - self.low_mm[2], (-300, -170, 0), (0, 35, 0))
        return np.asarray(self.at([0, 0.72, 0])[1] - 90 * (height - 0.5) ** 2 - waist_mm)

    def typical(self, name: str) -> Mask:
        boxes = [(self.at(low), self.at(high)) for low, high in TYPICAL_BOXES[name]]
        return np.asarray(np.any([self.ellipsoid((a + b) / 2, (b - a) / 2) for a, b in boxes], 0))


def invented_anatomy(random: Generator, *, to_thighs: bool = False) -> Anatomy:
    size = np.array([263, 185, 238]) * np.exp(random.normal(0, 0.05) + random.normal(0, 0.055, 3))
    whole_body = random.random() < 0.15 or to_thighs
    anatomy = _empty(-size / 2, size / 2, head=whole_body, pelvis=whole_body)
    u, v, w = anatomy.relative_coordinates()
    x, y, z = anatomy.grid.coordinates_mm()
    side = abs(2 * u - 1)
    taper = np.sqrt(np.clip(1 - np.clip((w - 0.25) / 0.78, 0, 1) ** 2.6, 1e-3, 1))
    ribcage = abs((side - 0.3) / 0.7) ** 2.3 + abs(2 * v - 1.05 + 0.05 * taper) ** 2.3 < taper**2.3
    dome = np.where(u < 0.5, 0.27, 0.22) - 0.45 * (side - 0.45) ** 2 - 0.75 * (v - 0.42) ** 2
    middle_mm = np.interp(v, (0.1, 0.35, 0.75, 1), (random.uniform(3, 9), 26, 23, 20))
    lungs = ribcage & (w > np.maximum(dome, 0)) & (w < 1) & (abs(x) > middle_mm)
    aorta = np.hypot(x - 24, y - anatomy.spine_front_mm(z)) < 14
    anatomy.parts["lung"] = lungs & ~anatomy.typical("heart") & ~(aorta & (w < 0.8))
    return _completed(anatomy)


def mapped_anatomy(labels: Volume, legend: str) -> Anatomy:
    """A legend without a tumour leaves `tumour` out of the parts, for lesions to be invented."""
    names = {label: _part_name(name) for label, name in parse_legend(legend).items()}
    numbers = {part: [n for n in names if names[n] == part] for part in names.values()}
    masks = {
        part: labels.holding(np.isin(labels.array, own)).trimmed() for part, own in numbers.items()
    }
    lungs = list(morph.components(masks["lung"], least_ml=100)) if "lung" in masks else []
    if not lungs:
        raise InputError(f'The label map has no lungs under the legend "{legend}".')
    # A tumour that fills an apex or a base is still part of the chest.
    bulky = list(morph.components(masks["tumour"], least_ml=100)) if "tumour" in masks else []
    bounds = np.array([part.grid.bounds_mm for part in lungs + bulky])
    in_view = {part for part, mask in masks.items() if mask.array.any()}
    low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
    anatomy = _empty(low, high, head="brain" in in_view, pelvis="bladder" in in_view)
    if "brain" in in_view:  # Most scans end inside it.
        slices = (anatomy.grid.coordinates_mm()[2] < labels.grid.bounds_mm[1][2]).sum()
        anatomy = replace(anatomy, grid=anatomy.grid.cropped(np.s_[:slices, :, :]))
    for part in in_view | ({"tumour"} & masks.keys()):
        anatomy.parts[part] = morph.placed(masks[part], anatomy.grid)
    return _completed(anatomy)


def _part_name(name: str) -> str:
    part = re.sub("s$", "", name.lower()).replace("tumor", "tumour")
    if part not in PARTS:
        raise InputError(f'"{name}" is none of: {", ".join(PARTS)}.')
    return part


def _empty(low_mm: Floats, high_mm: Floats, *, head: bool, pelvis: bool) -> Anatomy:
    centre, height = (low_mm + high_mm) / 2, high_mm[2] - low_mm[2]
    bottom = low_mm[2] - (THIGHS_MM if pelvis else 0.45 * height)
    top = high_mm[2] + (1.12 * height if head else 50)
    corners = (
        np.append(centre[:2] - FIELD_MM / 2, bottom),
        np.append(centre[:2] + FIELD_MM / 2, top),
    )
    return Anatomy(Grid.spanning(*corners, SPACING_MM), low_mm, high_mm, {})


def _completed(anatomy: Anatomy) -> Anatomy:
    taken = np.any(list(anatomy.parts.values()), axis=0)
    for name in ("heart", "kidney", "spleen", "stomach", "liver", "bladder", "brain"):
        if name not in anatomy.parts:
            anatomy.parts[name] = anatomy.typical(name) & ~taken
            taken |= anatomy.parts[name]
    return anatomy
