"""What one of two scans shows of a lesion, whether or not it is listed there."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from casekin.anatomy.organs import REJECTED_LABEL
from casekin.api.changes import Sighting
from casekin.api.findings import DISMISSED
from casekin.arrays import Floats, as_point
from casekin.findings.burden import THRESHOLD_SUV, Burden, is_lesion, labels_on
from casekin.findings.pairing import Foci
from casekin.findings.peak import suv_peak
from casekin.findings.registration import Pictured
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

REACH_MM, AROUND_MM = 7, (12, 22)
VISIBLE_CONTRAST, VISIBLE_SUV = 1.35, 0.35  # Over its surroundings, as a factor and then a step.
CORE_SHARE = 0.8  # A peak must fall this far before it meets a hotter one.
END_MM = 5


@dataclass(frozen=True)
class Side:
    study: Pictured
    foci: Foci
    name: str

    @cached_property
    def _burden(self) -> Burden:
        return Burden(self.study)

    def seen(self, rows: list[int], by_threshold: bool) -> Sighting:
        lesions, suv = [self.study.case.lesions[row] for row in rows], self.study.suv
        hottest = max(lesions, key=lambda lesion: lesion.suv_max)
        volume_ml = sum(lesion.volume_ml for lesion in lesions)
        if (
            by_threshold
            and suv
            and (masks := list(filter(None, (self.foci.masks[row] for row in rows))))
        ):
            volume_ml = self._burden.count_ml(suv, morph.joined(masks))
        peak = max((lesion.suv_peak or 0 for lesion in lesions), default=0) or None
        return Sighting(rows, hottest.peak_mm, hottest.suv_max, peak, volume_ml)

    def sought(self, points_mm: Floats, hiding_suv: float) -> tuple[Sighting, bool | None, str]:
        """At the place of the other scan's lesion: what is there, and whether it stands out."""
        centre, case, suv = points_mm.mean(axis=0), self.study.case, self.study.suv
        nothing = Sighting([], as_point(centre), None, None, None)
        low, high = suv.grid.bounds_mm if suv else (-np.inf, np.inf)
        bottom, top = case.heights_mm or (-np.inf, np.inf)
        if not (
            bottom + END_MM < centre[2] < top - END_MM and ((low < centre) & (centre < high)).all()
        ):
            return nothing, None, f"It lies outside the {self.name} scan."
        if not case.is_assessed:
            return nothing, None, f"The {self.name} scan was not assessed."
        if suv is None:
            return nothing, False, f"The {self.name} scan has no images, and lists no lesion there."
        place = _mask_of(points_mm, suv.grid)
        near = morph.dilated(place, REACH_MM)
        dismissed = [one.peak_mm for one in case.normal_uptake if one.organ == DISMISSED]
        dismissed_mm = np.reshape(dismissed, (-1, 3))
        core, label, is_rejected = None, 0, bool(near.at(dismissed_mm).any())
        for one in self._foci_in(suv, place, near):
            own = self._normal_label(suv, one)
            if own != REJECTED_LABEL and not one.at(dismissed_mm).any():
                core, label = one, own
                break
            is_rejected = True
        if is_rejected and not core:
            remark = f"A reviewer has rejected the uptake there in the {self.name} scan."
            return nothing, False, remark
        if label:
            return nothing, None, f"Normal uptake covers its place in the {self.name} scan."
        if core and (values := suv.at(points := core.points_mm())).max() > hiding_suv:
            shown = (
                float(values.max()),
                suv_peak(suv, core),
                self._burden.count_ml(suv, morph.joined([place, core])),
            )
            remark = f"It shows in the {self.name} scan, but is not listed there."
            return Sighting([], as_point(points[values.argmax()]), *shown), True, remark
        values = suv.at(points_mm)
        measures = as_point(centre), float(values.max()), suv_peak(suv, place), 0.0
        if np.median(values) <= max(THRESHOLD_SUV, hiding_suv):
            return Sighting([], *measures), False, ""
        if self._joins_a_lesion(suv, place, float(np.median(values))):
            return (
                Sighting([], *measures),
                True,
                f"It lies in another lesion of the {self.name} scan.",
            )
        return nothing, None, f"Other uptake covers its place in the {self.name} scan."

    def _foci_in(self, suv: Volume, place: Volume, near: Volume) -> Iterator[Volume]:
        """The cores of the peaks that stand out, hottest first. A neighbour's flank is none."""
        shell = morph.shell(place, *AROUND_MM)
        smooth = ndimage.gaussian_filter(suv.resampled(shell.grid).array, 2.5 / suv.grid.spacing_mm)
        least = VISIBLE_CONTRAST * np.quantile(smooth[shell.array], 0.75) + VISIBLE_SUV
        peaks = (smooth == ndimage.maximum_filter(smooth, 3)) & (smooth > least)
        peaks &= morph.placed(near, shell.grid) & ~is_lesion(labels_on(self.study, shell.grid))
        for height in np.sort(smooth[peaks])[::-1]:
            top = peaks & (smooth == height)
            core = ndimage.binary_propagation(top, mask=smooth > CORE_SHARE * height)
            if smooth[core].max() == height:
                yield shell.holding(core).trimmed()

    def _normal_label(self, suv: Volume, core: Volume) -> int:
        points, labels = core.points_mm(), self.study.normal
        return int(labels.at(points[suv.at(points).argmax()])[0]) if labels else 0

    def _joins_a_lesion(self, suv: Volume, place: Volume, level: float) -> bool:
        grid = morph.padded(place, AROUND_MM[1]).grid
        hot = suv.resampled(grid).array >= level
        joined = ndimage.binary_propagation(morph.placed(place, grid) & hot, mask=hot)
        return bool(is_lesion(labels_on(self.study, grid))[joined].any())

    def points_mm(self, row: int) -> Floats:
        mask = self.foci.masks[row]
        return mask.points_mm() if mask else self.foci.centres_mm[row : row + 1]


def _mask_of(points_mm: Floats, lattice: Grid) -> Volume:
    indices = np.rint(lattice.to_index(points_mm)).astype(int)
    first = indices.min(axis=0)
    array = np.zeros(np.ptp(indices, axis=0) + 1, np.bool_)
    array[tuple((indices - first).T)] = True
    return Volume(array, Grid(array.shape, lattice.to_mm(first), lattice.steps_mm))
