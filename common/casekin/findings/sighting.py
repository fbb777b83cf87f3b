"""What one of two scans shows of a lesion, whether or not it is listed there."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage

from casekin.anatomy.organs import CANDIDATE_LABEL, FIRST_LESION_LABEL
from casekin.api.changes import Sighting
from casekin.api.findings import DISMISSED, MAX_LESIONS, Organ, Point
from casekin.arrays import Floats, Integers, Mask, as_point
from casekin.findings.pairing import Foci
from casekin.findings.peak import suv_peak
from casekin.findings.registration import Pictured
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

# A share of the maximum swells as a lesion fades, so change needs a fixed threshold.
THRESHOLD_SUV = 4.0
REACH_MM, AROUND_MM = 7, (12, 22)
VISIBLE_CONTRAST, VISIBLE_SUV = 1.35, 0.35  # Over its surroundings, as a factor and then a step.
CORE_SHARE = 0.8  # A peak must fall this far before it meets a hotter one.
REACHES_MM = (12, 36, 100)  # Tried in turn, as a mass may go on far beyond its outline.
NEARBY_MM = 5 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
ORGAN_ML = 20  # A valley parts a lesion from a smaller focus, but not from an even plateau.
AVID_SUV = 3  # With noise, such an organ reaches the threshold in places.
MIDDLE = (np.indices((5, 5, 5)).reshape(3, -1).T - 2) / 8  # Half of a box, each way.
END_MM = 5


@dataclass(frozen=True)
class Side:
    study: Pictured
    foci: Foci
    name: str
    _counted: set[tuple[int, ...]] = field(default_factory=set)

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
        if case.assessment in ("none", "begun"):
            return nothing, None, f"The {self.name} scan was not assessed."
        if suv is None:
            return nothing, False, f"The {self.name} scan has no images, and lists no lesion there."
        place = _mask_of(points_mm, suv.grid)
        near = morph.dilated(place, REACH_MM)
        dismissed = [one.peak_mm for one in case.normal_uptake if one.organ == DISMISSED]
        if dismissed and near.at(np.array(dismissed)).any():
            remark = f"A reviewer has rejected the uptake there in the {self.name} scan."
            return nothing, False, remark
        if core := self._focus_in(suv, place, near):
            values = suv.at(points := core.points_mm())
            shown = (
                float(values.max()),
                suv_peak(suv, core),
                self._hot_ml(suv, morph.joined([place, core])),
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

    def _focus_in(self, suv: Volume, place: Volume, near: Volume) -> Volume | None:
        """The core of a peak that stands out. A neighbour's flank is none."""
        shell = morph.shell(place, *AROUND_MM)
        smooth = ndimage.gaussian_filter(suv.resampled(shell.grid).array, 2.5 / suv.grid.spacing_mm)
        least = VISIBLE_CONTRAST * np.quantile(smooth[shell.array], 0.75) + VISIBLE_SUV
        peaks = (smooth == ndimage.maximum_filter(smooth, 3)) & (smooth > least)
        peaks &= morph.placed(near, shell.grid) & ~self._lesions_on(shell.grid)
        for height in np.sort(smooth[peaks])[::-1]:
            top = peaks & (smooth == height)
            core = ndimage.binary_propagation(top, mask=smooth > CORE_SHARE * height)
            if smooth[core].max() == height:
                return shell.holding(core).trimmed()
        return None

    def _joins_a_lesion(self, suv: Volume, place: Volume, level: float) -> bool:
        grid = morph.padded(place, AROUND_MM[1]).grid
        hot = suv.resampled(grid).array >= level
        joined = ndimage.binary_propagation(morph.placed(place, grid) & hot, mask=hot)
        return bool(self._lesions_on(grid)[joined].any())

    def _hot_ml(self, suv: Volume, region: Volume) -> float:
        """Of the voxels above the threshold that join it, and that no other lesion has counted."""
        own = morph.union([region], suv.grid)
        if not own.array.any():
            return 0.0
        organs_mm = self._organs_mm[~own.at(self._organs_mm)]
        for reach_mm in REACHES_MM:
            joined, share = self._share(suv, own, reach_mm)
            is_whole = not _rim(share.grid)[share.array].any()
            if joined.at(organs_mm).any() and not (is_whole and reach_mm == REACHES_MM[0]):
                # The threshold does not part the two, so the organ's own level must.
                _, share = self._share(suv, own, REACHES_MM[0], above_rim=True)
                break
            if is_whole:
                break
        voxels = {*map(tuple, np.rint(suv.grid.to_index(share.points_mm())).astype(int).tolist())}
        fresh = voxels - self._counted
        self._counted.update(fresh)
        return len(fresh) * suv.grid.voxel_ml

    def _share(
        self, suv: Volume, own: Volume, reach_mm: float, *, above_rim: bool = False
    ) -> tuple[Volume, Volume]:
        """All that joins it above the threshold, and its share, up to each neighbour's valley."""
        grid = morph.padded(own, reach_mm).grid
        is_own, values = morph.placed(own, grid), suv.resampled(grid, nearest=True).array
        doubted, hot = self._labels_on(grid) == CANDIDATE_LABEL, values >= THRESHOLD_SUV
        is_own |= ndimage.binary_propagation(is_own & doubted, mask=doubted)
        others = (
            self._lesions_on(grid)
            | doubted
            | _marked([one.peak_mm for one in self.study.case.normal_uptake], grid)
        )
        joined = ndimage.binary_propagation(is_own & hot, mask=hot)
        if above_rim:
            joined &= is_own | (values > values[joined & _rim(grid)].max(initial=0))
        return Volume(joined, grid), Volume(morph.share_of(is_own, others, values, joined), grid)

    @cached_property
    def _organs_mm(self) -> Floats:
        """Points in those that may be above the threshold themselves."""
        case = self.study.case
        large = [one for one in case.normal_uptake if one.volume_ml > ORGAN_ML]
        points = [one.peak_mm for one in large] + [one.centroid_mm for one in large]
        points += [one.centroid_mm for one in case.organs if self._is_avid(one)]
        points += [one.centre_mm for one in case.references.values()]
        return np.reshape(np.reshape(points, (-1, 1, 3)) + NEARBY_MM, (-1, 3))

    def _is_avid(self, organ: Organ) -> bool:
        """By its middle as a whole, since a mass may lie at its very centre."""
        size_mm, suv = np.subtract(organ.high_mm, organ.low_mm), self.study.suv
        return bool(suv and np.median(suv.at(organ.centroid_mm + MIDDLE * size_mm)) > AVID_SUV)

    def _labels_on(self, grid: Grid) -> Integers:
        labels = self.study.labels
        return labels.resampled(grid, nearest=True).array if labels else np.zeros(grid.shape, int)

    def _lesions_on(self, grid: Grid) -> Mask:
        labels = self._labels_on(grid)
        return (labels >= FIRST_LESION_LABEL) & (labels < FIRST_LESION_LABEL + MAX_LESIONS)

    def points_mm(self, row: int) -> Floats:
        mask = self.foci.masks[row]
        return mask.points_mm() if mask else self.foci.centres_mm[row : row + 1]


def _marked(points_mm: list[Point], grid: Grid) -> Mask:
    indices = np.rint(grid.to_index(np.reshape(points_mm, (-1, 3)))).astype(int)
    marks = np.zeros(grid.shape, np.bool_)
    marks[tuple(indices[((indices >= 0) & (indices < grid.shape)).all(axis=1)].T)] = True
    return marks


def _rim(grid: Grid) -> Mask:
    return np.pad(np.zeros(np.subtract(grid.shape, 2), np.bool_), 1, constant_values=True)


def _mask_of(points_mm: Floats, lattice: Grid) -> Volume:
    indices = np.rint(lattice.to_index(points_mm)).astype(int)
    first = indices.min(axis=0)
    array = np.zeros(np.ptp(indices, axis=0) + 1, np.bool_)
    array[tuple((indices - first).T)] = True
    return Volume(array, Grid(array.shape, lattice.to_mm(first), lattice.steps_mm))
