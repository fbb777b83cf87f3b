"""A vertebra's front, middle and back heights, from its collection's named parts."""

import numpy as np

from casekin.api.outlines import Heights
from casekin.arrays import Complex
from casekin.errors import InputError
from casekin.outlines.catalogue import part_weights
from casekin.outlines.correspondence import resampled_evenly

PARTS = "upper endplate", "lower endplate", "front wall"


def heights_of(points: Complex, parts: dict[str, str], unit_mm: float | None = None) -> Heights:
    """Between the endplates' ends, and between their middles."""
    if missing := {*PARTS} - {name.casefold() for name in parts}:
        raise InputError(f'Heights need a part of the collection called "{min(missing)}".')
    upper, lower, wall = (_part(points, name, parts) for name in PARTS)
    ends = [resampled_evenly(plate, 3, closed=False) for plate in (upper, lower)]
    from_front = [
        one if abs(one[0] - wall.mean()) < abs(one[2] - wall.mean()) else one[::-1] for one in ends
    ]
    front, middle, back = (abs(from_front[0] - from_front[1]) * (unit_mm or 1)).tolist()
    if not back:
        raise InputError("The outline's back has no height.")
    return Heights(
        front=front,
        middle=middle,
        back=back,
        in_mm=bool(unit_mm),
        front_ratio=front / back,
        middle_ratio=middle / back,
    )


def _part(points: Complex, name: str, parts: dict[str, str]) -> Complex:
    """In order, even where it runs through the first point."""
    is_own = part_weights(name, parts, len(points)) > 0
    start = is_own.argmin()
    return np.asarray(np.roll(points, -start)[np.roll(is_own, -start)])
