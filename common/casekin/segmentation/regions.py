"""Segment a scan into organs, lesions, candidates and normal uptake."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from casekin.anatomy.atlas import shipped_atlas
from casekin.anatomy.organs import FIRST_LESION_LABEL, NORMAL_LABEL, ORGAN_LABELS, REJECTED_LABEL
from casekin.anatomy.sites import LUNGS
from casekin.anatomy.tracers import TRACERS, UNKNOWN
from casekin.api.findings import DISMISSED, Assessment
from casekin.api.review import Correction
from casekin.imaging.label_maps import is_lung_like
from casekin.imaging.masks import NamedMask
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.body_map import BodyMap, map_body
from casekin.segmentation.corrections import corrected, is_read
from casekin.segmentation.foci import DEFAULT_FRACTION
from casekin.segmentation.lesions import Focus, Lesions
from casekin.segmentation.quality import Quality, judge_quality, with_references

LUNG_SIZED_ML = 500


@dataclass(frozen=True)
class Detector:
    fraction: float = DEFAULT_FRACTION
    with_atlas: bool = True
    with_network: bool = True


@dataclass(frozen=True)
class Regions:
    organs: dict[str, Volume]
    body: BodyMap
    quality: Quality
    lesions: list[Focus] = field(default_factory=list)  # On the PET's lattice, largest first.
    candidates: list[Focus] = field(default_factory=list)
    normal: list[Focus] = field(default_factory=list)
    assessment: Assessment = "none"
    notes: list[str] = field(default_factory=list)
    unheeded: list[str] = field(default_factory=list)

    @property
    def outlined(self) -> dict[str, Volume]:
        """The organs whose outlines are the patient's own."""
        return {name: one for name, one in self.organs.items() if name not in self.body.estimated}

    def label_map(self, scan: Grid) -> Volume:
        """Number the regions on the scan's lattice, carried on as far as they reach."""
        return self.labels_on(scan.extended_over([mask.grid for _, mask in self._numbered()]))

    def labels_on(self, grid: Grid, candidate_label: int = 0) -> Volume:
        labels = np.zeros(grid.shape, np.uint8)
        doubted = [(candidate_label, one.voxels) for one in self.candidates if candidate_label]
        for label, mask in self._numbered() + doubted:
            morph.paint(labels, grid, mask, label)
        return Volume(labels, grid)

    def normal_on(self, grid: Grid) -> Volume:
        labels = np.zeros(grid.shape, np.uint8)
        for one in self.normal:
            morph.paint(
                labels,
                grid,
                one.voxels,
                REJECTED_LABEL if one.source == DISMISSED else NORMAL_LABEL,
            )
        return Volume(labels, grid)

    def _numbered(self) -> list[tuple[int, Volume]]:
        masks = [(ORGAN_LABELS[name], organ) for name, organ in self.outlined.items()]
        return masks + [(FIRST_LESION_LABEL + i, one.voxels) for i, one in enumerate(self.lesions)]


@dataclass(frozen=True)
class Segmentation:
    """What was found, before any reviewer has seen it."""

    body: BodyMap
    quality: Quality
    found: Lesions | None = None
    assessment: Assessment = "none"

    def corrected(self, corrections: Sequence[Correction]) -> Regions:
        if self.found is None:
            return Regions(self.body.organs, self.body, self.quality)
        found = corrected(self.found, corrections)
        foci, assessment = found.ranked(), self.assessment
        if is_read(found, corrections):
            assessment = "reviewer"
        elif assessment == "none" and foci["lesion"]:
            assessment = "begun"
        organs = _with_their_tumours(self.body, foci["lesion"])
        kinds = foci["lesion"], foci["candidate"], foci["normal"]
        quality = with_references(self.quality, found.uptake.whole, corrections, found.unheeded)
        return Regions(organs, self.body, quality, *kinds, assessment, found.notes, found.unheeded)


def segment(
    ct: Volume | None,
    suv: Volume | None,
    masks: Sequence[NamedMask] = (),
    tracer: str = "FDG",
    detector: Detector = Detector(),
) -> Segmentation:
    """Masks replace the built-in regions that they name."""
    rules = TRACERS.get(tracer, UNKNOWN)
    body = map_body(ct, suv, masks, rules, shipped_atlas() if detector.with_atlas else None)
    if suv is None:
        return Segmentation(body, Quality())
    quality = judge_quality(ct, suv, body, tracer)
    found = Lesions(ct, suv, body, rules, detector.fraction)
    drawn = [mask for mask in masks if mask.role == "lesion"]
    # The name "Lung-Tumor" can mean the lung less its tumour.
    tumours = [one for one in drawn if not (ct and is_lung_like(one.voxels, ct, LUNG_SIZED_ML))]
    if len(tumours) < len(drawn):
        found.notes.append("A mask that is named as a tumour is mostly lung, so it is not used.")
    tumours = [mask for mask in tumours if not (mask.is_automatic and quality.unfit)]
    found.draw(tumours)
    if found.unheeded and not found.foci:
        tumours = []  # They show a tumour that the PET does not reach, and so clear nothing.
    if tumours:
        found.notes.append("A mask gives the lesions, so any other focus is only a candidate.")
    assessment: Assessment = "none" if quality.unfit else "automatic"
    if tumours:
        assessment = "automatic" if all(mask.is_automatic for mask in tumours) else "mask"
    found.detect(
        rules,
        with_network=detector.with_network,
        trusting=not (tumours or quality.unfit),
    )
    return Segmentation(body, quality, found, assessment)


def _with_their_tumours(body: BodyMap, lesions: list[Focus]) -> dict[str, Volume]:
    """A tumour belongs to the lung that it grew in, even where it has left no air around it."""
    organs = dict(body.organs)
    for site in sorted(LUNGS & organs.keys()):
        tumours = [lesion.voxels for lesion in lesions if lesion.site == site]
        if not tumours:
            continue
        organs[site] = morph.joined([organs[site], *tumours])
        if middle := organs.get("mediastinum"):
            rest = middle.holding(middle.array & ~morph.placed(organs[site], middle.grid))
            organs["mediastinum"] = rest.trimmed() if rest.array.any() else middle
    return organs
