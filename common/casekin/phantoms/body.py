"""Wrap a phantom's organs in flesh, bone and airways."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.anatomy import Anatomy
from casekin.segmentation import morphology as morph

RIB_PITCH_MM = 24
CARINA_HEIGHT = 0.64


@dataclass(frozen=True)
class Body:
    fat: Mask  # The whole body, as later parts are painted over it.
    muscle: Mask
    mediastinum: Mask
    ribs: Mask
    spine: Mask
    skull: Mask
    airways: Mask
    couch: Mask


def build_body(anatomy: Anatomy, random: Generator) -> Body:
    grid, parts = anatomy.grid, anatomy.parts
    x, y, z = (axis.astype(np.float32) for axis in grid.coordinates_mm())
    u, v, w = anatomy.relative_coordinates()
    middle, half = anatomy.at([0.5] * 3), (anatomy.high_mm - anatomy.low_mm) / 2
    x = x - middle[0]
    contents = parts["lung"] | (
        parts.get("tumour", np.False_)
        & (abs(u - 0.5) < 0.5)
        & (abs(v - 0.5) < 0.5)
        & (w > 0)
        & (w < 1)
    )
    # The ribcage at each height spans all the lung at that height and above.
    spanned = _spanned(_spanned(contents, 2), 1)
    cavity = np.logical_or.accumulate(spanned[::-1])[::-1]
    beyond_mm = _in_plane_distance(cavity, grid)

    behind_mm = y - anatomy.spine_front_mm(z)
    vertebrae = np.hypot(x, behind_mm - 17) < 17
    spine = vertebrae | ((abs(x) < 7) & (behind_mm > 42) & (behind_mm < 62))
    slanted = (z - 0.3 * y) % RIB_PITCH_MM < 0.55 * RIB_PITCH_MM
    sternum = (abs(x) < 14) & (v < 0.3) & (w > 0.3) & (w < 0.85)
    beside = (
        slanted & (abs(x) > 30) & (w > np.where(v < 0.3, 0.1, -0.1)) & ((v > 0.45) | (w < 0.85))
    )
    ribs = (beyond_mm > 4) & (beyond_mm < 13) & (beside | sternum)
    brain = Volume(parts["brain"], grid).trimmed()
    skull, scalp = (
        morph.placed(morph.dilated(brain, mm), grid) if brain.array.any() else parts["brain"]
        for mm in (8, 14)
    )

    crotch_mm, loins_mm = anatomy.from_standard([[0, 0, -385], [0, 0, -270]])[:, 2]
    face = anatomy.ellipsoid(anatomy.from_standard((0, -50, 350)), (76, 85, 75))

    def flesh(thickness_mm: float) -> Mask:
        wide, deep = half[:2] + thickness_mm
        trunk = (abs(x / wide) ** 2.6 + abs((y - middle[1]) / deep) ** 2.6 < 1) & (w < 1.16)
        thighs = np.hypot(abs(x) - 0.52 * wide, y - middle[1]) < 0.5 * wide
        neck = (np.hypot(x, behind_mm - 5) < 42 + thickness_mm / 2) & (w < 1.7)
        ribcage = (beyond_mm < thickness_mm) & (w > -0.3)
        return np.asarray(np.where(z < crotch_mm, thighs, trunk) | neck | ribcage | scalp | face)

    fat = flesh(random.uniform(30, 48))
    back_mm = float(y.ravel()[fat.any(axis=(0, 2))].max()) + random.uniform(-2, 8)
    return Body(
        fat=fat,
        muscle=flesh(24),
        mediastinum=(cavity | (abs(x) < 25))
        & (abs(x) < 55)
        & (behind_mm < 0)
        & (behind_mm > np.where(w > 0.85, -50, -110))
        & (v > 0.05)
        & (w > 0.2)
        & (w < 1.05),
        ribs=ribs,
        spine=spine & (w < 1.5) & (z > loins_mm),
        skull=skull,
        airways=_airways(anatomy, x, behind_mm, z) & (w < 1.4),
        couch=np.broadcast_to(_couch(x, y - back_mm), grid.shape),
    )


def _spanned(mask: Mask, axis: int) -> Mask:
    backwards = np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis)
    return np.asarray(np.logical_or.accumulate(mask, axis) & backwards)


def _in_plane_distance(mask: Mask, grid: Grid) -> Floats:
    far_apart = Grid(grid.shape, grid.origin_mm, grid.steps_mm * [[100], [1], [1]])
    return morph.distance_to(Volume(mask, far_apart))


def _airways(anatomy: Anatomy, x: Floats, behind_mm: Floats, z: Floats) -> Mask:
    below_mm = anatomy.at([0, 0, CARINA_HEIGHT])[2] - z
    trachea = (np.hypot(x, behind_mm + 22) < 9) & (below_mm < 0)
    bronchi = np.hypot((abs(x) - 1.2 * below_mm) / 1.5, behind_mm + 22) < 6
    return np.asarray(trachea | (bronchi & (below_mm > -3) & (below_mm < 45)))


def _couch(x: Floats, depth_mm: Floats) -> Mask:
    """A hollow shell, whose air a careless threshold takes for a lung."""

    def bowl(inset_mm: float) -> Mask:
        floor_mm = 48 * (1 - (x / (205 - inset_mm)) ** 2) - inset_mm
        return np.asarray((depth_mm > inset_mm) & (depth_mm < floor_mm))

    return bowl(0) & ~bowl(5)
