"""What limits a scan, and whether it is fit to be searched for lesions at all."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import ndimage

from casekin.anatomy.sites import LUNGS
from casekin.anatomy.tracers import TRACERS
from casekin.api.findings import Reference
from casekin.api.review import Correction
from casekin.imaging.ct import SOLID_HU
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.body_map import BodyMap
from casekin.segmentation.references import RADII_MM, find_references, sphere
from casekin.wording import listed

CLIPPED_ML, CLIPPED_VOXELS = 1, 12  # At the very same highest value.
LOWEST_CEILING_SUV, ORGAN_ML = 12, 15  # With so much cut off so low, a tumour looks like a tonsil.
NOISY, TOO_NOISY = 0.2, 0.33  # The liver's deviation over its mean.
WRONG_LIVER = 2  # Times beyond the plausible range, the SUV's scale must be wrong.
ASKEW_MM, TOO_ASKEW_MM = 12, 30
# Each part's heights in the standard body, most of which a scan must cover to have seen it.
PARTS = {
    "head": (390, 490), "neck": (250, 380), "chest": (50, 240), "abdomen": (-170, 40),
    "pelvis": (-350, -180), "legs": (-1100, -400),
}  # fmt: skip
USUAL_PARTS = ("neck", "chest", "abdomen", "pelvis")
MOSTLY = 0.7
OF_THE_LIVER = ("noisy", "implausible_liver")


@dataclass
class Quality:
    limits: dict[str, str] = field(default_factory=dict)  # A sentence under each one's name.
    unfit: list[str] = field(default_factory=list)  # Why no lesion is sought.
    seen: list[str] = field(default_factory=list)
    references: dict[str, Reference] = field(default_factory=dict)
    lacks: dict[str, str] = field(default_factory=dict)
    sul_per_suv: float | None = None
    uptake_minutes: float | None = None
    tracer: str = ""

    def note(self, name: str, sentence: str, *, is_unfit: bool = False) -> None:
        self.limits[name] = sentence
        self.unfit += [sentence] * bool(is_unfit)


def judge_quality(ct: Volume | None, suv: Volume, body: BodyMap, tracer: str) -> Quality:
    quality = Quality(seen=_parts_seen(suv, body), tracer=tracer)
    quality.references, quality.lacks = find_references(ct, suv, body)
    if tracer not in TRACERS:
        remedy = " Enter it if it is one of them." * tracer.startswith("unnamed")
        sentence = f"Lesions are sought with {listed([*TRACERS])} only, and the tracer is {tracer}."
        quality.note("unknown_tracer", sentence + remedy, is_unfit=True)
    if not (body.centres_mm or body.chest or body.is_legs):
        quality.note("no_anatomy", "No part of the body could be recognised.", is_unfit=True)
    elif unseen := [part for part in USUAL_PARTS if part not in quality.seen]:
        quality.note("partial", f"Not all of the {listed(unseen)} was seen.")
    _check_clipping(suv, quality)
    if liver := quality.references.get("liver"):
        _check_liver(liver, tracer, quality)
    if ct is None:
        quality.note("no_ct", "It was analysed from the PET alone, so sites are less sure.")
    elif body.flesh and (askew_mm := _askew_mm(ct, body.flesh)) > ASKEW_MM:
        sentence = f"The PET and the CT are about {askew_mm:.0f} mm out of line."
        quality.note("misaligned", sentence, is_unfit=askew_mm > TOO_ASKEW_MM)
    return quality


def with_references(
    quality: Quality, suv: Volume, corrections: Sequence[Correction], unheeded: list[str]
) -> Quality:
    """Where a reviewer has last put them."""
    moved = copy.deepcopy(quality)
    for name, point_mm in ((c.action, c.point_mm) for c in corrections if c.action in RADII_MM):
        if (placed := sphere(suv, np.array(point_mm), RADII_MM[name])) is None:
            unheeded.append(f"The {name.replace('_', ' ')} cannot be measured outside the scan.")
            continue
        moved.references[name] = placed
        moved.lacks.pop(name, None)
        if name == "liver":
            moved.limits = {k: v for k, v in moved.limits.items() if k not in OF_THE_LIVER}
            _check_liver(placed, quality.tracer, moved)
    return replace(moved, unfit=quality.unfit)


def check_uptake_time(minutes: float | None, tracer: str, quality: Quality) -> None:
    quality.uptake_minutes = minutes
    if minutes is None:
        quality.lacks["uptake_time"] = "The time from the injection to the scan is not known."
    if minutes is not None and tracer in TRACERS:
        least, most = TRACERS[tracer].uptake_minutes
        if not least <= round(minutes) <= most:
            sentence = (
                f"The scan began {minutes:.0f} min after injection; {least} to {most} is usual."
            )
            quality.note("uptake_time", sentence)


def _check_clipping(suv: Volume, quality: Quality) -> None:
    ceiling = float(suv.array.max())
    tops = suv.array.max(axis=(1, 2)) > 0.999 * ceiling
    count = sum(int((suv.array[z] > 0.999 * ceiling).sum()) for z in np.flatnonzero(tops))
    if count >= CLIPPED_VOXELS and (clipped_ml := count * suv.grid.voxel_ml) > CLIPPED_ML:
        sentence = f"The PET is cut off at SUV {ceiling:.1f}, so anything hotter reads too low."
        quality.note(
            "clipped", sentence, is_unfit=ceiling < LOWEST_CEILING_SUV and clipped_ml > ORGAN_ML
        )


def _check_liver(liver: Reference, tracer: str, quality: Quality) -> None:
    if (noise := liver.suv_sd / max(liver.suv_mean, 1e-6)) > NOISY:
        sentence = f"The PET is noisy: the liver varies by {noise:.0%} of its mean."
        quality.note("noisy", sentence, is_unfit=noise > TOO_NOISY)
    least, most = TRACERS[tracer].liver_suv if tracer in TRACERS else (0, np.inf)
    if not least <= liver.suv_mean <= most:
        quality.note(
            "implausible_liver",
            f"The liver's SUV is {liver.suv_mean:.2g}, where {least:g} to {most:g} is usual. Check "
            "the tracer, the dose and the weight.",
            is_unfit=not least / WRONG_LIVER <= liver.suv_mean <= most * WRONG_LIVER,
        )


def _parts_seen(suv: Volume, body: BodyMap) -> list[str]:
    """Without the atlas, only the chest is searched."""
    if not body.centres_mm:
        return ["legs"] if body.is_legs else ["chest"] * bool(LUNGS & body.organs.keys())
    low, high = body.standard(np.array(suv.grid.bounds_mm))[:, 2]
    return [
        part
        for part, (bottom, top) in PARTS.items()
        if min(top, high) - max(bottom, low) > MOSTLY * (top - bottom)
    ]


def _askew_mm(ct: Volume, flesh: Volume) -> float:
    """How far the PET's body must move, across the bed or up from it, to lie in the CT's."""
    solid = ct.cropped((slice(None, None, 4), slice(None, None, 2), slice(None, None, 2)))
    solid = solid.holding(ndimage.binary_opening(solid.array > SOLID_HU, np.ones((1, 4, 4))))
    body, pet = morph.filled(solid).array, morph.placed(flesh, solid.grid)
    shared = body.any(axis=(1, 2)) & pet.any(axis=(1, 2))
    if shared.sum() < 5:
        return 0.0
    centres = [np.array(ndimage.center_of_mass(one[shared])) for one in (body, pet)]
    return float(np.linalg.norm(((centres[0] - centres[1]) * solid.grid.spacing_mm)[1:]))
