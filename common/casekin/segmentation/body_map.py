"""A scan's anatomy: what masks give, what the CT shows, and what the atlas fills in."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from casekin.anatomy.atlas import VOXEL_MM, Atlas
from casekin.anatomy.organs import ORGANS, PAIRS
from casekin.anatomy.sites import LUNGS
from casekin.anatomy.tracers import Tracer
from casekin.api.findings import Organ
from casekin.arrays import Floats
from casekin.imaging.masks import NamedMask
from casekin.imaging.volume import Grid, Volume, bounding_box
from casekin.segmentation import morphology as morph
from casekin.segmentation.atlas_fit import COARSE_MM, fit_centres
from casekin.segmentation.brain import find_brain
from casekin.segmentation.chest import Chest
from casekin.segmentation.lungs import find_lungs, find_midline, split_lungs

FLESH_SUV = 0.15
USUALLY = 0.4  # Of the atlas's patients have the organ at a voxel of its estimated outline.
LEAST_IN_VIEW = 0.15
LIT_MM, LIT_SUV, LIT_SHARE, SMALLEST_LIT_ML = 3.5, 3.2, 0.4, 5
NECK_SHARE, THICKEST_NECK_MM = 0.6, 14
REACHES_MM = {"brain": 18, "kidney": 35, "bladder": 55}
# The organs at each height that tell how the body leans there, from the feet up.
LEVELS = (("bladder",), PAIRS["kidney"], PAIRS["lung"], ("salivary_glands",), ("brain",))


@dataclass(frozen=True)
class BodyMap:
    organs: dict[str, Volume]
    midline_mm: float
    chest: Chest | None = None
    estimated: frozenset[str] = frozenset()  # The organs that have only the atlas's outline.
    centres_mm: dict[str, Floats] = field(default_factory=dict)  # Empty without a fit.
    flesh: Volume | None = None  # The PET's outline of the body, coarsely.
    lit: dict[str, Volume] = field(default_factory=dict)  # The PET's outlines of bright organs.
    # By name, size and place, so that a correction measures only the organs that it changes.
    measured: dict[tuple[object, ...], Organ] = field(default_factory=dict)

    def standard(self, points_mm: Floats) -> Floats:
        """In the standard body, following the patient's length and lean from organ to organ.

        Without a fit of the atlas, only the midline is known.
        """
        if not self.centres_mm:
            return np.asarray(points_mm - np.array([self.midline_mm, 0, 0]))
        own = np.array([np.mean([self.centres_mm[n] for n in level], axis=0) for level in LEVELS])
        usual = np.array([np.mean([ORGANS[n].centre for n in level], axis=0) for level in LEVELS])
        heights = np.maximum.accumulate(own[:, 2])
        shifts = [np.interp(points_mm[..., 2], heights, axis) for axis in (usual - own).T]
        return np.asarray(points_mm + np.stack(shifts, axis=-1))

    @property
    def is_legs(self) -> bool:
        """Whether most slices cut two limbs and nothing else."""
        if self.centres_mm or self.flesh is None:
            return False
        sizes = [np.bincount(ndimage.label(one)[0].ravel())[1:] for one in self.flesh.array]
        return bool(np.mean([(one > 0.3 * one.sum()).sum() == 2 for one in sizes]) > 0.5)


def map_body(
    ct: Volume | None,
    suv: Volume | None,
    masks: Sequence[NamedMask],
    tracer: Tracer,
    atlas: Atlas | None,
) -> BodyMap:
    given = given_organs(masks, ct)
    body = _from_ct(ct, suv, masks, given) if ct else BodyMap(given, _midline_mm(given, suv))
    if suv is None or not (coarse := _coarse(suv)):
        return body
    flesh = morph.filled(coarse.holding(coarse.array > FLESH_SUV))
    centres = (
        fit_centres(atlas, coarse, flesh, ct.grid if ct else None, body.organs, tracer)
        if atlas
        else {}
    )
    unknown = [name for name in centres if name not in body.organs and name != "prostate"]
    if ct:
        unknown = [name for name in unknown if name not in LUNGS]
    usual = {name: _usual_outline(atlas.shapes[name], centres[name]) for name in unknown if atlas}
    lit = _lit_organs(usual | body.organs, suv, tracer)
    seen = {name: lit.get(name) or _in_view(outline, suv.grid) for name, outline in usual.items()}
    estimated = {name: outline for name, outline in seen.items() if outline}
    lungs = [centres[name][0] for name in LUNGS & centres.keys() if not body.chest]
    return replace(
        body,
        organs=body.organs | estimated,
        midline_mm=float(np.mean(lungs or [body.midline_mm])),
        estimated=frozenset(estimated),
        centres_mm=centres,
        flesh=flesh,
        lit=lit,
    )


def given_organs(masks: Sequence[NamedMask], ct: Volume | None) -> dict[str, Volume]:
    """On the CT's lattice, if there is one. A mask of a pair of organs is parted."""
    organs: dict[str, Volume] = {}
    for role in (*PAIRS, *ORGANS):
        if not (named := [mask.voxels for mask in masks if mask.role == role]):
            continue
        whole = morph.union(named, ct.grid) if ct else morph.joined(named)
        if not whole.array.any():
            continue
        middle_mm = float(np.mean(whole.grid.bounds_mm, axis=0)[0])
        if role == "lung":
            scan = ct or whole.holding(np.zeros(whole.grid.shape, np.int16))
            organs |= split_lungs(whole, scan, find_midline(ct, whole) if ct else middle_mm)
        elif role in PAIRS:
            halves = zip(
                PAIRS[role], morph.sides(whole, _midline_mm(organs, ct or whole)), strict=True
            )
            organs |= {name: half for name, half in halves if half.array.any()}
        else:
            organs[role] = whole
    return organs


def _from_ct(
    ct: Volume, suv: Volume | None, masks: Sequence[NamedMask], given: dict[str, Volume]
) -> BodyMap:
    lungs = {name: organ for name, organ in given.items() if name in LUNGS}
    has_both = any(mask.role == "lung" and mask.voxels.array.any() for mask in masks)
    if len(lungs) < 2 and not has_both:
        lungs = find_lungs(ct) | lungs
    lungs = {name: morph.union([lung], ct.grid) for name, lung in lungs.items()}
    chest = Chest.of(ct, lungs) if lungs else None
    organs = dict(lungs)
    if mediastinum := given.get("mediastinum") or (chest and chest.mediastinum(ct, lungs)):
        organs["mediastinum"] = mediastinum
    if brain := given.get("brain") or find_brain(ct, suv, chest.high_mm[2] if chest else None):
        organs["brain"] = brain
    organs |= {name: organ for name, organ in given.items() if name not in organs}
    return BodyMap(organs, chest.midline_mm if chest else _midline_mm({}, ct), chest)


def _midline_mm(organs: dict[str, Volume], scan: Volume | None) -> float:
    around = [organs[name] for name in LUNGS if organs.keys() >= LUNGS] or ([scan] if scan else [])
    ends = [end[0] for one in around for end in one.grid.bounds_mm] or [0]
    return float(min(ends) + max(ends)) / 2


def _coarse(suv: Volume) -> Volume | None:
    """The PET around the patient. None if it shows nobody."""
    binned = suv.binned(COARSE_MM)
    if (binned.array > 2 * FLESH_SUV).sum() * binned.grid.voxel_ml < 100:
        return None
    around = binned.grid.cropped((slice(None), *bounding_box(binned.array > FLESH_SUV, 2)[1:]))
    coarse = binned.resampled(Grid.spanning(*around.bounds_mm, COARSE_MM))
    return coarse if (coarse.array > 2 * FLESH_SUV).any() else None


def _usual_outline(shape: Floats, centre_mm: Floats) -> Volume:
    reach = np.array(shape.shape[::-1]) * VOXEL_MM / 2
    grid = Grid.spanning(centre_mm - reach, centre_mm + reach, VOXEL_MM)
    return Volume(shape > USUALLY * shape.max(), grid).trimmed()


def _in_view(whole: Volume, scan: Grid) -> Volume | None:
    z = whole.grid.coordinates_mm()[2]
    seen = whole.holding(whole.array & (scan.bounds_mm[0][2] < z) & (z < scan.bounds_mm[1][2]))
    return seen.trimmed() if seen.volume_ml > LEAST_IN_VIEW * whole.volume_ml else None


def _lit_organs(outlines: dict[str, Volume], suv: Volume, tracer: Tracer) -> dict[str, Volume]:
    lit = {name: _lit(name, outlines[name], suv) for name in tracer.brightest if name in outlines}
    return {name: outline for name, outline in lit.items() if outline}


def _lit(name: str, outline: Volume, suv: Volume) -> Volume | None:
    """A bright organ as the PET shows it. It may have moved or filled since its outline."""
    rough = outline.resampled(Grid.spanning(*outline.grid.bounds_mm, LIT_MM))
    reach = morph.dilated(rough, REACHES_MM[name.split("_")[-1]])
    near = reach.holding(suv.resampled(reach.grid).array * reach.array)
    inside = near.at(rough.points_mm())
    bright = inside if (inside > LIT_SUV).any() else near.array  # Often only a sliver is in view.
    if not (bright := bright[bright > LIT_SUV]).size:
        return None
    hot = near.holding(near.array > max(LIT_SUV, LIT_SHARE * np.quantile(bright, 0.75)))
    parts = list(morph.components(morph.filled(hot), SMALLEST_LIT_ML))
    own = [part for part in parts if name == "brain" or part.at(rough.points_mm()).any()]
    if not own:
        return None
    return _without_appendages(own[0]) if name == "bladder" else morph.union(own, hot.grid)


def _without_appendages(pool: Volume) -> Volume:
    """Urine lies in one round pool. What hangs on to it by a neck may be a tumour."""
    roomy = morph.padded(pool, LIT_MM)
    depths = morph.distance_to(roomy.holding(~roomy.array))
    neck_mm = min(NECK_SHARE * float(depths.max()), THICKEST_NECK_MM)
    core = next(morph.components(roomy.holding(depths > neck_mm)))
    around = morph.placed(morph.dilated(core, neck_mm + 2 * LIT_MM), pool.grid)
    return pool.holding(pool.array & around).trimmed()
