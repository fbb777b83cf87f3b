"""Say which lesions of two scans are the same. Most may have no partner."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.api.review import Correction
from casekin.arrays import Floats, Mask
from casekin.findings.registration import Pictured, Warp
from casekin.imaging.volume import Volume

SLACK_MM = 14  # Between two lesions' edges, for what the registration gets wrong.
UNSEEN_SLACK_MM = 18  # Where only landmarks place them.
OVERLAP = 0.2  # Of the smaller.


@dataclass(frozen=True)
class Foci:
    centres_mm: Floats
    radii_mm: Floats
    masks: list[Volume | None]

    @classmethod
    def of(cls, study: Pictured) -> Foci:
        lesions, labels = study.case.lesions, study.labels
        masks: list[Volume | None] = [None] * len(lesions)
        if labels:
            boxes = ndimage.find_objects(labels.array, FIRST_LESION_LABEL + len(lesions) - 1)
            for row, box in enumerate(boxes[FIRST_LESION_LABEL - 1 :]):
                near = labels.cropped(box) if box else None
                masks[row] = near and near.holding(near.array == FIRST_LESION_LABEL + row)
        centres = np.array([one.centroid_mm for one in lesions]).reshape(-1, 3)
        return cls(centres, np.cbrt([750 / np.pi * one.volume_ml for one in lesions]), masks)

    def at(self, point_mm: Sequence[float] | None) -> int | None:
        """The one that holds a point."""
        if point_mm is None or not self.masks:
            return None
        gaps = np.linalg.norm(self.centres_mm - point_mm, axis=1) - self.radii_mm
        holders = (
            row
            for row in gaps.argsort().tolist()
            if (mask.at(point_mm)[0] if (mask := self.masks[row]) else gaps[row] < 0)
        )
        return next(holders, None)


def groups_of(
    earlier: Foci, later: Foci, warp: Warp, mended: Sequence[Correction]
) -> list[tuple[list[int], list[int]]]:
    """Lesions that have merged or split are in one group."""
    gaps = cdist(warp.forward(earlier.centres_mm), later.centres_mm)
    reaches = earlier.radii_mm[:, None] + later.radii_mm
    links = _overlaps(earlier, later, warp, gaps, reaches)
    rows, columns = np.flatnonzero(~links.any(axis=1)), np.flatnonzero(~links.any(axis=0))
    slack = SLACK_MM if all(earlier.masks + later.masks) else UNSEEN_SLACK_MM
    costs = (gaps - reaches - slack)[np.ix_(rows, columns)].clip(max=0)
    for row, column in zip(*linear_sum_assignment(costs), strict=True):
        links[rows[row], columns[column]] = costs[row, column] < 0
    for correction in mended:
        partner, column = earlier.at(correction.earlier_point_mm), later.at(correction.point_mm)
        if column is not None and (partner is not None or correction.earlier_point_mm is None):
            links[:, column] = np.arange(len(links)) == partner
    count = len(links)
    graph = np.pad(links, ((0, links.shape[1]), (count, 0)))
    parts = connected_components(graph, directed=False)[1] if graph.size else np.empty(0)
    return [
        (
            np.flatnonzero(parts[:count] == part).tolist(),
            np.flatnonzero(parts[count:] == part).tolist(),
        )
        for part in dict.fromkeys(parts.tolist())
    ]


def _overlaps(earlier: Foci, later: Foci, warp: Warp, gaps: Floats, reaches: Floats) -> Mask:
    """Without outlines, one holds the other's centre."""
    links = gaps < np.maximum(earlier.radii_mm[:, None], later.radii_mm)
    for row, column in np.argwhere(gaps < 3 * reaches).tolist():
        if (first := earlier.masks[row]) and (last := later.masks[column]):
            shared_ml = last.at(warp.forward(first.points_mm())).sum() * first.grid.voxel_ml
            links[row, column] = shared_ml > OVERLAP * min(first.volume_ml, last.volume_ml)
    return np.asarray(links)
