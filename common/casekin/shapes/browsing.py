"""Walk through a collection by real outlines."""

import numpy as np

from casekin.arrays import Floats
from casekin.errors import InputError
from casekin.shapes.procrustes import as_shapes, preshapes
from casekin.shapes.space import ShapeSpace


def path_between(space: ShapeSpace, start: int, end: int, steps: int) -> list[int]:
    between = np.linspace(space.vectors[start], space.vectors[end], steps)[1:-1]
    return [start, *_nearest_unused(space, between, [start, end]), end]


def along_mode(space: ShapeSpace, mode: int, steps: int) -> list[int]:
    """From one extreme of a principal mode, counted from 1, to the other."""
    if not 1 <= mode <= space.vectors.shape[1]:
        raise InputError(f"The modes are numbered 1 to {space.vectors.shape[1]}.")
    centre, axis = space.frame.centre, space.frame.axes[:, mode - 1]
    scores = space.vectors @ axis - centre @ axis
    low, high = np.quantile(scores, [0.001, 0.999])
    places = np.linspace(low, high, steps)
    return sorted(
        _nearest_unused(space, centre + places[:, None] * axis, []), key=scores.__getitem__
    )


def map_of(space: ShapeSpace) -> Floats:
    """Each outline's place along the first two modes."""
    return np.asarray((space.vectors - space.frame.centre) @ space.frame.axes[:, :2])


def _nearest_unused(space: ShapeSpace, places: Floats, used: list[int]) -> list[int]:
    chosen: list[int] = []
    for shape in preshapes(as_shapes(places)):
        found = space.search(shape, len(used) + len(chosen) + 1, distance="embedded").rows.tolist()
        chosen += [row for row in found if row not in used and row not in chosen][:1]
    return chosen
