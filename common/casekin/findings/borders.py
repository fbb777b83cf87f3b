"""Where points lie against the organs' masks."""

import numpy as np
from scipy.spatial import KDTree

from casekin.anatomy.organs import MAIN_ORGANS
from casekin.anatomy.placing import share_within
from casekin.anatomy.sites import LUNGS, SITES
from casekin.arrays import Floats
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph

EDGELESS = {"mediastinum", "heart"}  # Nodes lie within their outlines.
NOTCH_MM = 20
FAR_MM = 30  # From a mask, beyond which none of a lesion lies in it.


class Borders:
    def __init__(self, masks: dict[str, Volume]):
        self.masks = masks
        # A lesion is said to be near one of these.
        self.main = {name: mask for name, mask in masks.items() if name in MAIN_ORGANS} or masks
        self._trees: dict[str, KDTree] = {}

    def tree(self, organ: str) -> KDTree:
        if organ not in self._trees:
            border = _border_mm(self.masks[organ])
            self._trees[organ] = KDTree(border, balanced_tree=False, compact_nodes=False)
        return self._trees[organ]

    def gap_mm(self, organ: str, points: Floats) -> float:
        """The least distance. A sample bounds it first, which spares the far points a search."""
        border = self.tree(organ)
        bound = border.query(points[:: max(1, len(points) // 100)])[0].min()
        return float(min(bound, border.query(points, distance_upper_bound=bound)[0].min()))

    def within(self, centres: Floats) -> list[dict[str, float]]:
        """For each centre, its lesion's share in each organ that is a site with a clear edge."""
        shares = {}
        for name in [name for name in self.masks if name in SITES.keys() - EDGELESS]:
            gaps = self.tree(name).query(centres, distance_upper_bound=FAR_MM)[0]
            shares[name] = share_within(np.where(self.masks[name].at(centres), gaps, -gaps)).round(
                4
            )
        return [{name: float(own[i]) for name, own in shares.items()} for i in range(len(centres))]


def unnotched_lungs(organs: dict[str, Volume]) -> dict[str, Volume]:
    """Many tools leave a tumour out of its lung."""
    return {
        name: morph.filled(morph.closed(organs[name], NOTCH_MM)) for name in LUNGS & organs.keys()
    }


def _border_mm(mask: Volume) -> Floats:
    array = np.pad(mask.array, 1)
    inner = array[1:-1, 1:-1, 1:-1].copy()
    for axis in range(3):
        for shifted in (slice(0, -2), slice(2, None)):
            inner &= array[tuple(shifted if i == axis else slice(1, -1) for i in range(3))]
    return mask.holding(mask.array & ~inner).points_mm()
