"""The true, weighted Procrustes distance: exactly for one outline, and as a bound for sixteen."""

from typing import Any, NamedTuple

import numpy as np

from casekin.arrays import Complex, Floats, Integers
from casekin.compiled import implements, inline
from casekin.outlines.procrustes import as_vectors, preshapes
from casekin.trees import search as searching
from casekin.trees.boxes import tiled
from casekin.trees.lanes import LANES, at_most, load, root, spread
from casekin.trees.search import Search, consider, reach
from casekin.trees.tree import Tree

FLOAT32_SLACK = 4e-6  # On squared distances, as a share of the sums that they cancel from.


class Procrustes(NamedTuple):
    """With `is_local`, outlines are centred and scaled under the weights, not as wholes."""

    shapes: Complex
    points: Integers  # Those with a weight.
    masses: Floats  # Their squared weights.
    query: Complex  # At those points.
    is_local: bool

    @classmethod
    def of(
        cls,
        shapes: Complex,
        query: Complex,
        weights: Floats | None = None,
        *,
        is_local: bool = True,
    ) -> Procrustes:
        """`shapes` and `query` are pre-shapes."""
        if weights is None:
            return cls(shapes, np.arange(len(query)), np.ones(len(query)), query, False)
        points = np.flatnonzero(weights)
        part = preshapes(query[points], weights[points]) if is_local else query[points]
        return cls(shapes, points, weights[points] ** 2, part, is_local)


class ShapeTiles(NamedTuple):
    """Every outline in float32 tiles, under a tree of one leaf: a scan, for the common search."""

    tiles: Floats

    @classmethod
    def of(cls, shapes: Complex) -> tuple[ShapeTiles, Tree]:
        rows = np.arange(len(shapes), dtype=np.int32)
        zero, size = np.array([[0], [len(shapes)]], np.int32)
        _, tiles = tiled(as_vectors(shapes).astype(np.float32), rows, zero, size)
        return cls(tiles), Tree.of(zero, zero, size, rows)


@implements(searching.distance, Procrustes)
def _distance(measure: Procrustes, row: int, limit: float) -> float:
    shape, points, masses = measure.shapes[row], measure.points, measure.masses
    centre, scale = 0j, 1.0
    if measure.is_local:
        mass = size = 0.0
        for i in range(len(points)):
            centre += masses[i] * shape[points[i]]
            mass += masses[i]
        centre /= mass
        for i in range(len(points)):
            size += masses[i] * _square(shape[points[i]] - centre)
        scale = 1 / np.sqrt(size) if size > 0 else 0.0
    product = 0j
    for i in range(len(points)):
        product += masses[i] * measure.query[i] * (shape[points[i]] - centre).conjugate()
    length = np.sqrt(_square(product))
    turn = product * (scale / length) if length > 0 else complex(scale)
    total = 0.0  # Summed point by point, since 2 - 2|product| cancels to noise near zero.
    for i in range(len(points)):
        total += masses[i] * _square((shape[points[i]] - centre) * turn - measure.query[i])
    return float(np.sqrt(total))


@inline
def _square(z: complex) -> float:
    return z.real * z.real + z.imag * z.imag


@implements(searching.open_node, ShapeTiles)
def _open_node(columns: ShapeTiles, probe: None, measure: Any, search: Search, node: int) -> None:
    pass


@implements(searching.open_leaf, ShapeTiles)
def _open_leaf(
    columns: ShapeTiles, probe: None, measure: Procrustes, search: Search, node: int
) -> None:
    tiles, points, masses, query = columns.tiles, measure.points, measure.masses, measure.query
    mass = query_size = 0.0
    for i in range(len(points)):
        mass += masses[i]
        query_size += masses[i] * _square(query[i])
    zero = spread(0.0)
    for tile in range(len(tiles)):
        # Measuring from the part's first point keeps the sums small. The query is centred already.
        x0 = y0 = zero
        if measure.is_local:
            x0, y0 = load(tiles, tile, 2 * points[0]), load(tiles, tile, 2 * points[0] + 1)
        sum_x = sum_y = squares = real = imaginary = zero
        for i in range(len(points)):
            x, y = load(tiles, tile, 2 * points[i]) - x0, load(tiles, tile, 2 * points[i] + 1) - y0
            mx, my = x * spread(masses[i]), y * spread(masses[i])
            qx, qy = spread(query[i].real), spread(query[i].imag)
            sum_x, sum_y, squares = sum_x + mx, sum_y + my, squares + (mx * x + my * y)
            real, imaginary = real + (mx * qx + my * qy), imaginary + (my * qx - mx * qy)
        overlap, limit = root(real * real + imaginary * imaginary), reach(search) ** 2
        slack = spread(FLOAT32_SLACK * np.sqrt(len(points)))
        if measure.is_local:
            # 2 - 2 overlap / sqrt(size) <= limit, with room for the coordinates' own rounding too.
            size = squares - (sum_x * sum_x + sum_y * sum_y) * spread(1 / mass) - slack * squares
            needed = root(size) * spread(max(0.0, 1 - limit / 2))
            passed = at_most(needed, overlap + slack * root(squares) + spread(3e-7 * np.sqrt(mass)))
        else:
            sizes = squares + spread(query_size)
            passed = at_most(sizes - overlap - overlap - slack * sizes, spread(limit))
        for i in range(min(LANES, len(measure.shapes) - tile * LANES) if passed else 0):
            if passed >> i & 1:
                consider(measure, search, tile * LANES + i)
