"""Sort a PET's foci into lesions, candidates and normal uptake, and apply corrections."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from casekin.anatomy.sites import LUNGS
from casekin.anatomy.tracers import Tracer, Verdict
from casekin.api.findings import MAX_LESIONS, MAX_LISTED_LESIONS
from casekin.api.studies import Correction
from casekin.arrays import Floats
from casekin.errors import InputError
from casekin.imaging.masks import NamedMask
from casekin.imaging.structures import kind_of
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.body_map import BodyMap
from casekin.segmentation.evidence import Evidence, Scene
from casekin.segmentation.flooding import CLAIMED, FREE, WALL
from casekin.segmentation.foci import CLICK_REACH_MM, Peak, Uptake
from casekin.segmentation.judging import Ruling, judge
from casekin.segmentation.locating import locate
from casekin.segmentation.projection_network import Projections
from casekin.segmentation.zones import Zone

GREAT_VESSELS_MM = np.mgrid[-20:21:4, -20:21:4, -25:26:5].reshape(3, -1).T + np.array([0, -25, 25])
HALO_MM = 6  # A bright organ's uptake blurs beyond its outline.
HOTTER_THAN_BRAIN = 1.6
DISMISSED = "dismissed by a reviewer"


@dataclass(frozen=True, eq=False)
class Focus:
    voxels: Volume
    site: Zone
    verdict: Verdict
    source: str | None = None  # Of normal uptake.
    is_chosen: bool = False  # By a reviewer.
    name: str | None = None
    kind: Literal["primary", "node"] | None = None


class Lesions:
    def __init__(self, ct: Volume | None, suv: Volume, body: BodyMap, fraction: float):
        self._ct, self._suv, self._body, self._fraction = ct, suv, body, fraction
        self._uptake = Uptake(suv, _blood_mm(body))
        self._foci: list[Focus] = []
        self.notes: list[str] = []

    def draw(self, masks: list[NamedMask]) -> None:
        for mask in masks:
            parts = list(
                morph.components(morph.union([mask.voxels], self._suv.grid), connectivity=26)
            )
            if len(parts) + len(self._foci) > MAX_LISTED_LESIONS:
                raise InputError(
                    f"The lesion mask is over the limit of {MAX_LISTED_LESIONS:,} pieces."
                )
            for part in parts:
                if self._uptake.free_on(part.grid)[part.array].mean() >= 0.5:
                    self._add(part, "lesion", name=mask.name, kind=kind_of(mask.name))

    def detect(self, tracer: Tracer, *, with_network: bool, trusting: bool) -> None:
        """Unless `trusting`, what would be a lesion is only a candidate."""
        uptake, drawn = self._uptake, [*self._foci]
        halos = {name: morph.dilated(mask, HALO_MM) for name, mask in self._body.lit.items()}
        for halo in halos.values():
            uptake.mark(halo, WALL)
        for focus in drawn:
            uptake.mark(focus.voxels, CLAIMED)
        network = Projections(uptake.suv) if with_network and tracer.has_network else None
        scene = Scene(self._ct, self._body, uptake, network)
        peaks = uptake.peaks(uptake.blood_suv * tracer.lung_bar.doubtful_over_blood)
        rulings = {
            peak: ruling for peak in peaks if (ruling := judge(Evidence(peak, scene), tracer))
        }
        self._outline(rulings, trusting)
        for halo in halos.values():
            uptake.mark(halo, FREE)
        for focus in self._foci:
            uptake.mark(focus.voxels, CLAIMED)
        for name, organ in self._body.lit.items():
            self._list_organ(name, organ)

    def _outline(self, rulings: dict[Peak, Ruling], trusting: bool) -> None:
        """A lesion takes in the foci that it touches, but stops short of normal uptake."""
        normal = [peak for peak, ruling in rulings.items() if ruling.verdict == "normal"]
        for peak in normal:
            self._uptake.mark(peak.core, CLAIMED)
        for verdict in ("lesion", "candidate", "normal"):
            for peak in normal * (verdict == "normal"):
                self._uptake.mark(peak.core, FREE)
            for peak, ruling in rulings.items():
                if ruling.verdict == verdict and self._uptake.is_free(peak):
                    voxels = self._uptake.outline(peak, self._fraction)
                    is_doubted = verdict == "lesion" and not trusting
                    self._add(voxels, "candidate" if is_doubted else ruling.verdict, ruling.source)

    def _list_organ(self, name: str, organ: Volume) -> None:
        """As normal uptake, less any spot in the brain that is far hotter than its cortex."""
        voxels = morph.union([organ], self._suv.grid)
        values = self._uptake.smooth_at(points := voxels.points_mm())
        if (
            name == "brain"
            and len(values)
            and values.max() > HOTTER_THAN_BRAIN * np.quantile(values, 0.9)
        ):
            spot = self._uptake.peak_near(points[values.argmax()])
            self._add(self._uptake.outline(spot, self._fraction), "candidate")
        free = voxels.holding(voxels.array & self._uptake.free_on(voxels.grid))
        if free.array.any():
            self._add(free.trimmed(), "normal", name.split("_")[-1])

    def corrected(self, corrections: Sequence[Correction]) -> "Lesions":
        """A copy, to which the corrections have been applied in order."""
        other = copy(self)
        other._foci, other._uptake, other.notes = [*self._foci], copy(self._uptake), [*self.notes]
        for correction in corrections:
            other._correct(correction)
        return other

    def _correct(self, correction: Correction) -> None:
        if correction.point_mm is None:
            self._foci = [
                _dismissed(one) if one.verdict == "candidate" else one for one in self._foci
            ]
            return
        point, action = np.array(correction.point_mm), correction.action
        focus = self._focus_at(point, 0 if action == "add" else CLICK_REACH_MM)
        if action == "remove":
            if focus:
                self._foci[self._foci.index(focus)] = _dismissed(focus)
            else:
                self._note_futile(correction, "There is no lesion to remove there.")
            return
        if focus and (action == "threshold" or (action, focus.verdict) == ("add", "normal")):
            self._drop(focus)
        elif focus:
            chosen = replace(focus, verdict="lesion", source=None, is_chosen=True)
            self._foci[self._foci.index(focus)] = chosen
            return
        # What was confirmed or redrawn stays a lesion, even if it is no longer detected.
        try:
            voxels = self._uptake.outline(
                self._uptake.peak_near(point),
                correction.fraction or self._fraction,
                exactly=correction.fraction is not None,
            )
        except InputError as error:
            self._note_futile(correction, str(error))
        else:
            self._add(voxels, "lesion", is_chosen=True)

    def ranked(self) -> dict[Verdict, list[Focus]]:
        """Each kind, largest first."""
        foci = sorted(self._foci, key=lambda focus: -focus.voxels.volume_ml)
        lesions = [focus for focus in foci if focus.verdict == "lesion"]
        lesions.sort(key=lambda focus: not focus.is_chosen)
        if beyond := lesions[MAX_LESIONS:]:
            self.notes.append(
                f"A study has at most {MAX_LESIONS} lesions: those that a reviewer chose, and then "
                "the largest. The rest are listed as candidates."
                + " Confirming a smaller one has no effect."
                * beyond[0].is_chosen
            )
        kept = set(lesions[:MAX_LESIONS])
        return {
            "lesion": [focus for focus in foci if focus in kept],
            "candidate": [one for one in foci if one not in kept and one.verdict != "normal"],
            "normal": [focus for focus in foci if focus.verdict == "normal"],
        }

    def _note_futile(self, correction: Correction, reason: str) -> None:
        place = ", ".join(f"{value:.0f}" for value in correction.point_mm or ())
        self.notes.append(f"A correction at ({place}) mm has no effect. {reason}")

    def _add(
        self, voxels: Volume, verdict: Verdict, source: str | None = None, **more: Any
    ) -> None:
        site = locate(voxels, self._ct, self._body.chest, self._body.organs.get("brain"))
        self._foci.append(Focus(voxels, site, verdict, source, **more))
        self._uptake.mark(voxels, CLAIMED)

    def _drop(self, focus: Focus) -> None:
        self._foci.remove(focus)
        self._uptake.mark(focus.voxels, FREE)

    def _focus_at(self, point_mm: Floats, reach_mm: float) -> Focus | None:
        def gap_mm(focus: Focus) -> float:
            if focus.voxels.at(point_mm)[0]:
                return 0.0
            return float(np.linalg.norm(focus.voxels.points_mm() - point_mm, axis=1).min())

        def is_near(focus: Focus) -> bool:
            low, high = focus.voxels.grid.bounds_mm
            return bool(((low - reach_mm <= point_mm) & (point_mm <= high + reach_mm)).all())

        nearest = min(filter(is_near, self._foci), key=gap_mm, default=None)
        return nearest if nearest and gap_mm(nearest) <= reach_mm else None


def _dismissed(focus: Focus) -> Focus:
    """It stays listed, so that it can be confirmed again and a second dismissal finds it."""
    return replace(focus, verdict="normal", source=focus.source or DISMISSED, is_chosen=False)


def _blood_mm(body: BodyMap) -> Floats:
    """Points that mostly lie in the blood."""
    if mediastinum := body.organs.get("mediastinum"):
        return morph.halved(mediastinum).points_mm()
    lungs = [body.centres_mm[name] for name in LUNGS & body.centres_mm.keys()]
    return np.mean(lungs, axis=0) + GREAT_VESSELS_MM if lungs else np.empty((0, 3))
