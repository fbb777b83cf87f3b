"""Curves orthogonal to an outline, and the best path across them."""

import numpy as np

from casekin.arrays import Complex, Floats, Integers
from casekin.compiled import kernel

STEPS = 12  # Along each curve, to either side.


def orthogonal_curves(outline: Complex, reach: float, closed: bool) -> Complex:
    """A row for each point, running outwards. They follow one smooth field, so none can cross."""
    pulls = normals_of(outline, closed) * lengths_of(outline, closed)
    curves = np.empty((len(outline), 2 * STEPS + 1), np.complex128)
    curves[:, STEPS] = outline
    for sign in (1, -1):
        for step in range(STEPS):
            here = curves[:, STEPS + sign * step]
            gaps = here[:, None] - outline
            nearness = 1 / (gaps.real**2 + gaps.imag**2 + 0.02**2) ** 2
            # Where opposite sides pull against each other the field fades, and curves slow down.
            field = nearness @ pulls / (nearness @ abs(pulls))
            curves[:, STEPS + sign * (step + 1)] = here + sign * reach / STEPS * field
    return curves


def normals_of(outline: Complex, closed: bool) -> Complex:
    tangents = np.roll(outline, -1) - np.roll(outline, 1) if closed else np.gradient(outline)
    turning = np.sign((outline.conj() * np.roll(outline, -1)).imag.sum()) or 1
    return np.asarray(-1j * turning * tangents / np.maximum(abs(tangents), 1e-12))


def lengths_of(outline: Complex, closed: bool) -> Floats:
    steps = abs(outline - np.roll(outline, 1))
    steps[0] *= closed
    return np.asarray((steps + np.roll(steps, -1)) / 2)


def gaps_of(outline: Complex) -> Floats:
    """From the point before. Repeated points count as a little apart."""
    return np.asarray(np.maximum(abs(outline - np.roll(outline, 1)), 0.01))


@kernel
def best_path(gains: Floats, stiffness: Floats, closed: bool) -> Integers:
    """Maximise the gains, less `stiffness[i]` times the squared jump from point i - 1 to i."""
    count, places = gains.shape
    totals, previous = np.empty((count, places)), np.empty((count, places), np.int64)
    best, path = -np.inf, np.zeros(count, np.int64)
    for first in range(places if closed else 1):  # A ring has to end where it began.
        for place in range(places):
            totals[0, place] = gains[0, place] if place == first or not closed else -np.inf
        for i in range(1, count):
            for place in range(places):
                top = -np.inf
                for before in range(places):
                    total = totals[i - 1, before] - stiffness[i] * (place - before) ** 2
                    if total > top:
                        top, previous[i, place] = total, before
                totals[i, place] = top + gains[i, place]
        for last in range(places):
            total = totals[-1, last] - closed * stiffness[0] * (last - first) ** 2
            if total > best:
                best, path[-1] = total, last
                for i in range(count - 1, 0, -1):
                    path[i - 1] = previous[i, path[i]]
    return path
