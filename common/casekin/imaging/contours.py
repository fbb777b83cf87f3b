"""Fill a structure's contours, in whichever planes they were drawn."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from skimage.draw import polygon

from casekin.arrays import Floats, Mask
from casekin.errors import InputError
from casekin.imaging.layers import Layers
from casekin.imaging.tags import text
from casekin.imaging.volume import Grid, Volume

AREAS = ("CLOSED_PLANAR", "INTERPOLATED_PLANAR", "CLOSEDPLANAR_XOR")
OWN_PIXEL_MM = 1.0
FLAT_MM = 0.3
INSIDE_SHARE = 0.98


class Contour(NamedTuple):
    points_mm: Floats
    toggles: bool  # What it encloses, in place of adding to it.


def closed_contours(structure: Dataset) -> list[Contour]:
    return [
        Contour(np.array(one.ContourData, np.float64).reshape(-1, 3), kind.endswith("XOR"))
        for one in structure.get("ContourSequence", [])
        if (kind := text(one, "ContourGeometricType")) in AREAS
    ]


def filled(contours: list[Contour], scans: Sequence[Grid]) -> Volume:
    """On the pixels of a scan whose slices they lie on, or else on finer ones of their own."""
    scan = next((grid for grid in scans if _lie_on(contours, grid)), None)
    plane = _window(scan or _own_plane(contours), contours)
    normal = np.cross(plane.steps_mm[2], plane.steps_mm[1])
    depths = np.array([one.points_mm[0] for one in contours]) @ normal / np.linalg.norm(normal)
    layers = Layers.of(depths, 0, (scan or scans[0]).spacing_mm[0])
    array, by_plane = np.zeros((grid := layers.grid(plane)).shape, np.bool_), defaultdict(list)
    for contour, span in zip(contours, layers.spans, strict=True):
        by_plane[span.start, span.stop].append(contour)
    for (start, stop), own in by_plane.items():
        array[start:stop] = _section(own, grid)
    return Volume(array, grid)


def _section(contours: list[Contour], grid: Grid) -> Mask:
    """One that lies wholly inside a larger one is a hole. Those that cross add up."""
    section = np.zeros(grid.shape[1:], np.bool_)
    lines = (grid.to_index(contour.points_mm) for contour in contours)
    areas = [polygon(line[:, 1], line[:, 2], section.shape) for line in lines]
    for contour, area in sorted(
        zip(contours, areas, strict=True), key=lambda pair: -pair[1][0].size
    ):
        covered, size = int(section[area].sum()), area[0].size
        is_hole = covered >= INSIDE_SHARE * size and size < INSIDE_SHARE * section.sum()
        section[area] = ~section[area] if contour.toggles else not is_hole
    return section


def _lie_on(contours: list[Contour], grid: Grid) -> bool:
    levels = (grid.to_index(contour.points_mm)[:, 0] for contour in contours)
    return all(abs(level - round(level[0])).max() < 0.1 for level in levels)


def _own_plane(contours: list[Contour]) -> Grid:
    centred = np.vstack([one.points_mm - one.points_mm.mean(axis=0) for one in contours])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    if abs(centred @ normal).max() > FLAT_MM:
        raise InputError("A structure's contours do not lie in parallel planes.")
    down = np.cross(normal, np.eye(3)[abs(normal).argmin()])
    down /= np.linalg.norm(down)
    steps = np.array([normal, down, np.cross(down, normal)]) * OWN_PIXEL_MM
    return Grid((1, 1, 1), contours[0].points_mm[0] + 0.3 * steps[1:].sum(axis=0), steps)


def _window(lattice: Grid, contours: list[Contour]) -> Grid:
    """One slice of the lattice, just wide enough for them."""
    places = lattice.to_index(np.vstack([contour.points_mm for contour in contours]))[:, 1:]
    first, last = np.floor(places.min(axis=0)), np.ceil(places.max(axis=0))
    rows, columns = (last - first + 1).astype(int).tolist()
    return Grid((1, rows, columns), lattice.to_mm([0, *first]), lattice.steps_mm)
