"""Refuse a click that could not become a lesion of its own."""

import numpy as np
from numpy.typing import ArrayLike

from casekin.anatomy.organs import FIRST_LESION_LABEL
from casekin.api.findings import MAX_LESIONS
from casekin.errors import InputError
from casekin.imaging.volume import Volume

COLDEST_SUV = 0.5
NEIGHBOURS = np.indices((3, 3, 3)).reshape(3, -1).T - 1
FARTHEST_VOXELS = 6


def check_addition(point_mm: ArrayLike | None, suv: Volume, labels: Volume | None) -> None:
    """The point climbs to its peak, which must be warm and in no lesion."""
    place = np.asarray(point_mm)
    for _ in range(FARTHEST_VOXELS):
        if labels and 0 <= int(labels.at(place)[0]) - FIRST_LESION_LABEL < MAX_LESIONS:
            raise InputError("That is in a lesion, or on its rim. Redraw or split that lesion.")
        around = place + NEIGHBOURS @ suv.grid.steps_mm
        if (values := suv.at(around)).max() < COLDEST_SUV:
            raise InputError("There is no uptake there to outline.")
        place = around[values.argmax()]
