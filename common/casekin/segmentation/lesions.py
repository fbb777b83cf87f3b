"""Sort a PET's foci into lesions and candidates, and apply a reviewer's corrections."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from casekin.anatomy.sites import LUNGS
from casekin.api.findings import MAX_LESIONS
from casekin.api.studies import Correction
from casekin.arrays import Floats
from casekin.errors import InputError
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.chest import Chest
from casekin.segmentation.foci import CLICK_REACH_MM, Peak, Uptake
from casekin.segmentation.locating import BULKY_ML, locate
from casekin.segmentation.zones import TRUSTED, Zone


class Bar(NamedTuple):
    """What a smoothed peak must exceed to be a candidate, and to be a lesion."""

    doubtful_over_blood: float
    clear_over_blood: float
    clear_suv: float
    clear_sigmas: float  # Above its surroundings.


# Lung is so cold that a tumour need barely exceed the blood pool. Elsewhere the marrow, the
# oesophagus and vessel walls reach twice the blood pool, and SUV 4 on a late scan.
LUNG_BAR = Bar(1.0, 1.3, 2.0, 4)
TISSUE_BAR = Bar(1.9, 2.3, 3.5, 8)
CLEAR_CONTRAST = 2.2  # Against its surroundings. A large mass needs less to be believed.
BRAIN_HALO_MM = 8  # The brain's uptake blurs beyond the skull.


@dataclass(frozen=True, eq=False)
class Focus:
    voxels: Volume
    site: Zone
    is_lesion: bool
    is_chosen: bool = False  # By a reviewer.


class Lesions:
    def __init__(
        self,
        ct: Volume,
        suv: Volume,
        chest: Chest | None,
        organs: dict[str, Volume],
        fraction: float,
    ):
        self._ct, self._suv, self._chest, self._fraction = ct, suv, chest, fraction
        self._brain = organs.get("brain")
        self._uptake = Uptake(suv, organs.get("mediastinum"))
        self._foci: list[Focus] = []
        self.notes: list[str] = []

    def detect(self, drawn: list[Volume]) -> None:
        """Where lesions were drawn, they are the only ones: other foci become candidates."""
        for mask in drawn:
            on_pet = morph.union([mask], self._suv.grid)
            for part in morph.components(on_pet, connectivity=26):
                if not any(focus.voxels.at(part.points_mm()).mean() > 0.5 for focus in self._foci):
                    self._add(Focus(part, self._locate(part), is_lesion=True))
        halo = self._brain and morph.dilated(morph.halved(self._brain), BRAIN_HALO_MM)
        if halo:
            self._uptake.claim(halo)
        for peak in self._uptake.peaks():
            self._judge(peak, trusting=not drawn)
        if halo:
            self._uptake.claim(halo, claimed=False)

    def corrected(self, corrections: Sequence[Correction]) -> "Lesions":
        """A copy, to which the corrections have been applied in order."""
        other = copy(self)
        other._foci, other._uptake, other.notes = [*self._foci], copy(self._uptake), [*self.notes]
        for correction in corrections:
            other._correct(correction)
        return other

    def _correct(self, correction: Correction) -> None:
        point = np.array(correction.point_mm)
        focus = self._focus_at(point, 0 if correction.action == "add" else CLICK_REACH_MM)
        if focus and correction.action in ("remove", "threshold"):
            self._foci.remove(focus)
            self._uptake.claim(focus.voxels, claimed=False)
        elif focus:
            self._foci[self._foci.index(focus)] = replace(focus, is_lesion=True, is_chosen=True)
            return
        if correction.action == "remove":
            if not focus:
                self._note_futile(correction, "There is no lesion to remove there.")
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
            self._add(Focus(voxels, self._locate(voxels), is_lesion=True, is_chosen=True))

    def ranked(self) -> tuple[list[Focus], list[Focus]]:
        """Return the lesions and the candidates, each largest first."""
        foci = sorted(self._foci, key=lambda focus: -focus.voxels.volume_ml)
        lesions = sorted((f for f in foci if f.is_lesion), key=lambda focus: not focus.is_chosen)
        if beyond := lesions[MAX_LESIONS:]:
            self.notes.append(
                f"A study has at most {MAX_LESIONS} lesions: those that a reviewer chose, and then "
                "the largest. The rest are listed as candidates."
                + " Confirming a smaller one has no effect."
                * beyond[0].is_chosen
            )
        kept = set(lesions[:MAX_LESIONS])
        return [f for f in foci if f in kept], [f for f in foci if f not in kept]

    def _note_futile(self, correction: Correction, reason: str) -> None:
        place = ", ".join(f"{value:.0f}" for value in correction.point_mm)
        self.notes.append(f"A correction at ({place}) mm has no effect. {reason}")

    def _judge(self, peak: Peak, *, trusting: bool) -> None:
        over_blood = peak.suv / self._uptake.blood_suv
        if over_blood < LUNG_BAR.doubtful_over_blood:
            return
        voxels = self._uptake.outline(peak, self._fraction)
        site = self._locate(voxels)
        bar, background = LUNG_BAR if site in LUNGS else TISSUE_BAR, peak.background_suv
        is_clear = over_blood > bar.clear_over_blood and peak.suv > max(
            bar.clear_suv,
            CLEAR_CONTRAST * background * (voxels.volume_ml < 2 * BULKY_ML),
            background + bar.clear_sigmas * self._uptake.sigma(background),
        )
        # Where normal uptake abounds, a faint focus is not worth a reviewer's time.
        least = bar.doubtful_over_blood if site in TRUSTED else bar.clear_over_blood
        if site != Zone.BRAIN and over_blood > least:
            self._add(Focus(voxels, site, is_lesion=trusting and is_clear and site in TRUSTED))

    def _add(self, focus: Focus) -> None:
        self._foci.append(focus)
        self._uptake.claim(focus.voxels)

    def _locate(self, voxels: Volume) -> Zone:
        return locate(voxels, self._ct, self._chest, self._brain)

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
