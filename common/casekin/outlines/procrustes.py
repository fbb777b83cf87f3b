"""Pre-shapes, their mean, and the partial Procrustes distance: rotations, never reflections."""

import numpy as np

from casekin.arrays import Array, Complex, Floats

SETTLED = 1e-10
MOST_ITERATIONS = 200


def preshapes(outlines: Complex, weights: Floats | None = None) -> Complex:
    """Centre and scale to unit norm. With weights, both are taken under them."""
    masses = np.ones(outlines.shape[-1]) if weights is None else weights**2
    centred = outlines - (outlines @ (masses / masses.sum()).astype(complex))[..., None]
    flat = centred.view(np.float64)
    sizes = np.einsum("...i,...i", flat, flat if weights is None else flat * masses.repeat(2))
    flat *= (1 / np.sqrt(np.where(sizes > 0, sizes, np.inf)))[..., None]
    return np.asarray(centred)


def turns_onto(shapes: Complex, target: Complex, weights: Floats | None = None) -> Complex:
    """The unit complex numbers that rotate each shape as near to the target as it goes."""
    products = (shapes @ (target.conj() if weights is None else target.conj() * weights**2)).conj()
    lengths = abs(products)
    return np.asarray(np.where(lengths > 0, products / np.maximum(lengths, 1e-300), 1))


def align(shapes: Complex, target: Complex, weights: Floats | None = None) -> Complex:
    return shapes * turns_onto(shapes, target, weights)[..., None]


def procrustes_mean(shapes: Complex) -> Complex:
    """Alternate between rotating the pre-shapes onto their mean, and taking the mean of that.

    The result faces the way that the outlines do on average.
    """
    mean = shapes[0]
    for _ in range(MOST_ITERATIONS):
        turns = turns_onto(shapes, mean)
        previous, mean = mean, turns @ shapes
        mean /= np.linalg.norm(mean)
        if np.linalg.norm(mean - previous) < SETTLED:
            break
    return np.asarray(mean * np.exp(-1j * np.angle(turns.sum())))


def procrustes_distances(shapes: Complex, query: Complex) -> Floats:
    """From one pre-shape to many."""
    return np.asarray(np.sqrt(np.maximum(0, 2 - 2 * abs(shapes @ query.conj()))))


def stretched(points: Complex, across: float, down: float) -> Complex:
    return np.asarray(points.real * across + 1j * down * points.imag, np.complex128)


def as_vectors(shapes: Complex) -> Floats:
    return np.ascontiguousarray(shapes).view(np.float64)


def as_shapes(vectors: Array) -> Complex:
    return np.ascontiguousarray(vectors, np.float64).view(np.complex128)


def as_pairs(points: Array) -> list[list[float]]:
    pairs: list[list[float]] = as_vectors(points).reshape(-1, 2).tolist()
    return pairs
