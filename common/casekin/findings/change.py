"""Say of each lesion whether it is new, resolved or persistent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.api.changes import Change, LesionChange, Sighting
from casekin.api.findings import DISMISSED, MAX_LESIONS
from casekin.api.review import Correction
from casekin.arrays import Floats, as_point
from casekin.findings.pairing import Foci, groups_of
from casekin.findings.peak import suv_peak
from casekin.findings.registration import Pictured, Warp
from casekin.findings.summary import places_of
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

# A share of the maximum swells as a lesion fades, so change needs a fixed threshold.
THRESHOLD_SUV = 4.0
REACH_MM, AROUND_MM = 7, (12, 22)
VISIBLE_CONTRAST, VISIBLE_SUV = 1.35, 0.35  # Over its surroundings, as a factor and then a step.
END_MM = 5


@dataclass(frozen=True)
class Side:
    study: Pictured
    foci: Foci
    name: str

    def seen(self, rows: list[int], by_threshold: bool) -> Sighting:
        lesions, suv = [self.study.case.lesions[row] for row in rows], self.study.suv
        hottest = max(lesions, key=lambda lesion: lesion.suv_max)
        volume_ml = sum(lesion.volume_ml for lesion in lesions)
        if (
            by_threshold
            and suv
            and (masks := list(filter(None, (self.foci.masks[row] for row in rows))))
        ):
            volume_ml = self._hot_ml(suv, morph.joined(masks))
        peak = max((lesion.suv_peak or 0 for lesion in lesions), default=0) or None
        return Sighting(rows, hottest.peak_mm, hottest.suv_max, peak, volume_ml)

    def sought(self, points_mm: Floats) -> tuple[Sighting, bool | None, str]:
        """At the place of the other scan's lesion: what is there, and whether it stands out."""
        centre, case, suv = points_mm.mean(axis=0), self.study.case, self.study.suv
        nothing = Sighting([], as_point(centre), None, None, None)
        low, high = suv.grid.bounds_mm if suv else (-np.inf, np.inf)
        bottom, top = case.heights_mm or (-np.inf, np.inf)
        if not (
            bottom + END_MM < centre[2] < top - END_MM and ((low < centre) & (centre < high)).all()
        ):
            return nothing, None, f"It lies outside the {self.name} scan."
        if case.assessment in ("none", "begun"):
            return nothing, None, f"The {self.name} scan was not assessed."
        if suv is None:
            return nothing, False, f"The {self.name} scan has no images, and lists no lesion there."
        place = _mask_of(points_mm, suv.grid)
        near, shell = morph.dilated(place, REACH_MM), morph.shell(place, *AROUND_MM)
        window = suv.resampled(shell.grid)
        smooth = window.holding(ndimage.gaussian_filter(window.array, 2.5 / window.grid.spacing_mm))
        points = near.points_mm()
        points = points[~self._is_lesion(points)] if not self._is_lesion(points).all() else points
        top_mm = points[smooth.at(points).argmax()]
        background = np.quantile(smooth.at(shell.points_mm()), 0.75)
        stands_out = smooth.at(top_mm)[0] > VISIBLE_CONTRAST * background + VISIBLE_SUV
        dismissed = [one.peak_mm for one in case.normal_uptake if one.organ == DISMISSED]
        if dismissed and near.at(np.array(dismissed)).any():
            return (
                nothing,
                False,
                f"A reviewer has rejected the uptake there in the {self.name} scan.",
            )
        own = _mask_of(points, suv.grid)
        values = (
            float(suv.at(points).max()),
            suv_peak(suv, own),
            self._hot_ml(suv, place) * stands_out,
        )
        remark = f"It shows in the {self.name} scan, but is not listed there." * bool(stands_out)
        return (
            Sighting([], as_point(top_mm if stands_out else centre), *values),
            bool(stands_out),
            remark,
        )

    def _hot_ml(self, suv: Volume, region: Volume) -> float:
        """Of the voxels above the threshold that touch it, up to the next listed focus."""
        own = morph.union([region], suv.grid)
        if not own.array.any():
            return 0.0
        reach = morph.dilated(own, AROUND_MM[0])
        is_own, labels = morph.placed(own, reach.grid), self.study.labels
        others = (
            labels.resampled(reach.grid, nearest=True).array >= FIRST_LESION_LABEL
            if labels
            else False
        )
        hot = (
            reach.array
            & (suv.resampled(reach.grid, nearest=True).array >= THRESHOLD_SUV)
            & (is_own | ~np.asarray(others))
        )
        return reach.holding(ndimage.binary_propagation(hot & is_own, mask=hot)).volume_ml

    def _is_lesion(self, points_mm: Floats) -> np.ndarray:
        labels = self.study.labels.at(points_mm) if self.study.labels else np.zeros(len(points_mm))
        return (labels >= FIRST_LESION_LABEL) & (labels < FIRST_LESION_LABEL + MAX_LESIONS)

    def points_mm(self, row: int) -> Floats:
        mask = self.foci.masks[row]
        return mask.points_mm() if mask else self.foci.centres_mm[row : row + 1]


def lesion_changes(
    earlier: Pictured, later: Pictured, warp: Warp, mended: Sequence[Correction] = ()
) -> list[LesionChange]:
    first, last = Side(earlier, Foci.of(earlier), "earlier"), Side(later, Foci.of(later), "later")
    by_threshold, changes = bool(earlier.suv and later.suv), []
    sites = [places_of(one.case)["lesions"] for one in (earlier, later)]
    said_new = {last.foci.at(one.point_mm) for one in mended if one.earlier_point_mm is None}

    def alone(
        own: Side, rows: list[int], other: Side, move: Callable[[Floats], Floats]
    ) -> tuple[Sighting, Sighting, bool | None, str]:
        return own.seen(rows, by_threshold), *other.sought(move(own.points_mm(rows[0])))

    for before, after in groups_of(first.foci, last.foci, warp, mended):
        change: Change = "persistent"
        if before and after:
            then, now = first.seen(before, by_threshold), last.seen(after, by_threshold)
            remark = {-1: "It has split.", 1: "They have merged."}.get(
                np.sign(len(before) - len(after)), ""
            )
        elif before:
            then, now, is_there, remark = alone(first, before, last, warp.forward)
            change = (
                "not_comparable" if is_there is None else "persistent" if is_there else "resolved"
            )
        else:
            now, then, is_there, remark = alone(last, after, first, warp.backward)
            if after[0] in said_new:
                is_there, remark = False, "A reviewer says that it is new."
            change = "not_comparable" if is_there is None else "persistent" if is_there else "new"
        site = sites[0][before[0]] if before else sites[1][after[0]]
        ratio = (
            now.suv_max / then.suv_max - 1
            if now.suv_max and then.suv_max and change == "persistent"
            else None
        )
        changes.append(LesionChange(change, site, then, now, ratio, remark))
    return changes


def _mask_of(points_mm: Floats, lattice: Grid) -> Volume:
    indices = np.rint(lattice.to_index(points_mm)).astype(int)
    first = indices.min(axis=0)
    array = np.zeros(np.ptp(indices, axis=0) + 1, np.bool_)
    array[tuple((indices - first).T)] = True
    return Volume(array, Grid(array.shape, lattice.to_mm(first), lattice.steps_mm))
