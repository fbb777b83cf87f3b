"""Each lesion's volume above a fixed SUV, apart from its neighbours and from avid organs."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage

from casekin.anatomy.organs import CANDIDATE_LABEL, FIRST_LESION_LABEL
from casekin.api.findings import MAX_LESIONS, Organ, Point
from casekin.arrays import Floats, Integers, Mask
from casekin.findings.registration import Pictured
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

# A share of the maximum swells as a lesion fades, so change needs a fixed threshold.
THRESHOLD_SUV = 4.0
REACHES_MM = (12, 36, 100)  # Tried in turn, as a mass may go on far beyond its outline.
NEARBY_MM = 5 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
ORGAN_ML = 20  # A valley parts a lesion from a smaller focus, but not from an even plateau.
RIM_MM = 20  # Uptake this near a lesion may be its own.
AVID_SUV = 3  # With noise, such an organ reaches the threshold in places.
MIDDLE = (np.indices((5, 5, 5)).reshape(3, -1).T - 2) / 8  # Half of a box, each way.
_BOX = (np.indices((9, 9, 9)).reshape(3, -1).T - 4) / 8
# In the heart's box. Higher up, uptake is more likely a mass in the mediastinum.
VENTRICLES = _BOX[(np.linalg.norm(_BOX, axis=1) <= 0.5) & (_BOX[:, 2] <= -0.25)]


@dataclass(frozen=True)
class Burden:
    study: Pictured
    _counted: set[tuple[int, ...]] = field(default_factory=set)

    def count_ml(self, suv: Volume, region: Volume) -> float:
        """Of the voxels above the threshold that join it, and that no other lesion has counted."""
        own = morph.union([region], suv.grid)
        if not own.array.any():
            return 0.0
        organs_mm = self._organs_mm[~own.at(self._organs_mm)]
        # Beside a bulky mass, uptake in the heart's box is more likely the mass's own.
        if own.volume_ml < ORGAN_ML and len(wall_mm := self._myocardium_mm):
            organs_mm = np.vstack([organs_mm, wall_mm[~morph.dilated(own, RIM_MM).at(wall_mm)]])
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
        labels, hot = labels_on(self.study, grid), values >= THRESHOLD_SUV
        doubted = labels == CANDIDATE_LABEL
        is_own |= ndimage.binary_propagation(is_own & doubted, mask=doubted)
        normal = _marked([one.peak_mm for one in self.study.case.normal_uptake], grid)
        others = is_lesion(labels) | doubted | normal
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

    @cached_property
    def _myocardium_mm(self) -> Floats:
        """Where it is avid but unlisted, because a hotter lesion beside it has taken its peak."""
        case, suv = self.study.case, self.study.suv
        heart = case.organ("heart")
        if not (heart and suv) or any(one.organ == "heart" for one in case.normal_uptake):
            return np.empty((0, 3))
        points = heart.centroid_mm + VENTRICLES * np.subtract(heart.high_mm, heart.low_mm)
        return np.asarray(points[suv.at(points) >= THRESHOLD_SUV])

    def _is_avid(self, organ: Organ) -> bool:
        """By its middle as a whole, since a mass may lie at its very centre."""
        size_mm, suv = np.subtract(organ.high_mm, organ.low_mm), self.study.suv
        return bool(suv and np.median(suv.at(organ.centroid_mm + MIDDLE * size_mm)) > AVID_SUV)


def is_lesion(labels: Integers) -> Mask:
    return (labels >= FIRST_LESION_LABEL) & (labels < FIRST_LESION_LABEL + MAX_LESIONS)


def labels_on(study: Pictured, grid: Grid) -> Integers:
    labels = study.labels
    return labels.resampled(grid, nearest=True).array if labels else np.zeros(grid.shape, int)


def _marked(points_mm: list[Point], grid: Grid) -> Mask:
    indices = np.rint(grid.to_index(np.reshape(points_mm, (-1, 3)))).astype(int)
    marks = np.zeros(grid.shape, np.bool_)
    marks[tuple(indices[((indices >= 0) & (indices < grid.shape)).all(axis=1)].T)] = True
    return marks


def _rim(grid: Grid) -> Mask:
    return np.pad(np.zeros(np.subtract(grid.shape, 2), np.bool_), 1, constant_values=True)
