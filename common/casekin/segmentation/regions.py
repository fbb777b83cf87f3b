"""Segment a scan into organs, lesions and candidates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casekin.anatomy.organs import FIRST_LESION_LABEL, ORGAN_LABELS
from casekin.anatomy.sites import LUNGS
from casekin.api.studies import Correction
from casekin.imaging.label_maps import is_lung_like
from casekin.imaging.masks import NamedMask
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.brain import find_brain
from casekin.segmentation.chest import Chest
from casekin.segmentation.foci import DEFAULT_FRACTION
from casekin.segmentation.lesions import Focus, Lesions
from casekin.segmentation.lungs import find_lungs, find_midline, split_lungs

LUNG_SIZED_ML = 500


@dataclass(frozen=True)
class Regions:
    organs: dict[str, Volume]  # On the CT's lattice.
    lesions: list[Focus]  # On the PET's, largest first.
    candidates: list[Focus]
    midline_mm: float
    notes: list[str]

    def label_map(self, ct: Grid) -> Volume:
        """Number the regions on the CT's lattice, carried on as far as they reach."""
        masks = [(ORGAN_LABELS[name], organ) for name, organ in self.organs.items()]
        masks += [(FIRST_LESION_LABEL + i, focus.voxels) for i, focus in enumerate(self.lesions)]
        grid = ct.extended_over([mask.grid for _, mask in masks])
        labels = np.zeros(grid.shape, np.uint8)
        for label, mask in masks:
            morph.paint(labels, grid, mask, label)
        return Volume(labels, grid)


@dataclass(frozen=True)
class Segmentation:
    """What was found, before any reviewer has seen it."""

    grid: Grid
    organs: dict[str, Volume]
    midline_mm: float
    found: Lesions | None

    def corrected(self, corrections: Sequence[Correction]) -> Regions:
        if self.found is None:
            return Regions(self.organs, [], [], self.midline_mm, [])
        found = self.found.corrected(corrections)
        lesions, candidates = found.ranked()
        organs = _with_their_tumours(self.organs, lesions, self.grid)
        return Regions(organs, lesions, candidates, self.midline_mm, found.notes)


def segment(
    ct: Volume,
    suv: Volume | None,
    masks: Sequence[NamedMask] = (),
    fraction: float = DEFAULT_FRACTION,
) -> Segmentation:
    """Masks replace the built-in regions that they name."""
    given = given_organs(masks, ct)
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
    midline_mm = chest.midline_mm if chest else float(np.mean(ct.grid.bounds_mm, axis=0)[0])
    if suv is None:
        return Segmentation(ct.grid, organs, midline_mm, None)

    found = Lesions(ct, suv, chest, organs, fraction)
    drawn = [mask.voxels for mask in masks if mask.role == "lesion"]
    # The name "Lung-Tumor" can mean the lung less its tumour.
    tumours = [mask for mask in drawn if not is_lung_like(mask, ct, LUNG_SIZED_ML)]
    if len(tumours) < len(drawn):
        found.notes.append("A mask that is named as a tumour is mostly lung, so it is not used.")
    if tumours:
        found.notes.append("A mask gives the lesions, so any other focus is only a candidate.")
    found.detect(tumours)
    return Segmentation(ct.grid, organs, midline_mm, found)


def given_organs(masks: Sequence[NamedMask], ct: Volume) -> dict[str, Volume]:
    organs: dict[str, Volume] = {}
    for role in ("lung", *ORGAN_LABELS):
        named = [mask.voxels for mask in masks if mask.role == role]
        if not named or not (whole := morph.union(named, ct.grid)).array.any():
            continue
        organs |= (
            split_lungs(whole, ct, find_midline(ct, whole)) if role == "lung" else {role: whole}
        )
    return organs


def _with_their_tumours(
    organs: dict[str, Volume], lesions: list[Focus], grid: Grid
) -> dict[str, Volume]:
    """A tumour belongs to the lung that it grew in, even where it has left no air around it."""
    organs = dict(organs)
    for site in sorted(LUNGS & organs.keys()):
        tumours = [lesion.voxels for lesion in lesions if lesion.site == site]
        if not tumours:
            continue
        organs[site] = morph.union([organs[site], *tumours], grid)
        if middle := organs.get("mediastinum"):
            rest = middle.holding(middle.array & ~morph.placed(organs[site], middle.grid))
            organs["mediastinum"] = rest.trimmed() if rest.array.any() else middle
    return organs
