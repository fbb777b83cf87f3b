"""Walk through a collection by real outlines."""

import numpy as np

from casekin.arrays import Floats, Mask
from casekin.errors import InputError
from casekin.outlines.procrustes import as_shapes, preshapes
from casekin.outlines.space import OutlineSpace
from casekin.trees.search import Sieve


def path_between(space: OutlineSpace, start: int, end: int, steps: int, among: Mask) -> list[int]:
    between = np.linspace(space.vectors[start], space.vectors[end], steps)[1:-1]
    return [start, *_nearest_unused(space, between, among, [start, end]), end]


def along_mode(space: OutlineSpace, mode: int, steps: int, among: Mask) -> list[int]:
    """From one extreme of a principal mode, counted from 1, to the other."""
    if not 1 <= mode <= space.vectors.shape[1]:
        raise InputError(f"The modes are numbered 1 to {space.vectors.shape[1]}.")
    if not among.any():
        return []
    centre, axis = space.frame.centre, space.frame.axes[:, mode - 1]
    scores = space.vectors @ axis - centre @ axis
    low, high = np.quantile(scores[among], [0.001, 0.999])
    places = np.linspace(low, high, steps)
    return sorted(
        _nearest_unused(space, centre + places[:, None] * axis, among, []), key=scores.__getitem__
    )


def map_of(space: OutlineSpace) -> Floats:
    """Each outline's place along the first two modes."""
    return np.asarray((space.vectors - space.frame.centre) @ space.frame.axes[:, :2])


def _nearest_unused(space: OutlineSpace, places: Floats, among: Mask, used: list[int]) -> list[int]:
    unused, chosen = Sieve(among.copy()), list[int]()
    unused.allowed[used] = False
    for shape in preshapes(as_shapes(places)):
        chosen += space.search(shape, 1, distance="embedded", sieve=unused).rows.tolist()
        unused.allowed[chosen] = False
    return chosen
