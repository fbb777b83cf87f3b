"""Readers name a reference sphere after its organ, whose outline it must not replace."""

from collections.abc import Sequence

import numpy as np

from casekin.anatomy.organs import PAIRS
from casekin.imaging.masks import NamedMask
from casekin.imaging.volume import Grid

# No whole organ is as small as this.
LEAST_ML = dict.fromkeys(("liver", "brain", "heart", "mediastinum", "lung", *PAIRS["lung"]), 100)
LEAST_ML |= dict.fromkeys(("spleen", "kidney", *PAIRS["kidney"]), 15)
EDGE_MM = 10


def without_samples(masks: list[NamedMask], grids: Sequence[Grid]) -> tuple[list[NamedMask], str]:
    """And a remark on any that were left out."""
    small = [
        role for role in LEAST_ML if _is_sample([one for one in masks if one.role == role], grids)
    ]
    remark = f"Too small to be the whole organ, and not used: {', '.join(small)}.".replace("_", " ")
    return [mask for mask in masks if mask.role not in small], remark * bool(small)


def _is_sample(parts: list[NamedMask], grids: Sequence[Grid]) -> bool:
    """Of one organ. One that the scan cuts off may be as small as it likes."""
    drawn = [part.voxels for part in parts if part.voxels.array.any()]
    volume_ml = sum(np.count_nonzero(one.array) * one.grid.voxel_ml for one in drawn)
    if not drawn or volume_ml >= LEAST_ML[parts[0].role]:
        return False
    ends = [end[2] for grid in grids for end in grid.bounds_mm]
    heights = [end[2] for one in drawn for end in one.grid.bounds_mm]
    return bool(np.abs(np.subtract.outer(ends, heights)).min(initial=np.inf) > EDGE_MM)
