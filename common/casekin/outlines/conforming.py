"""Check outlines, and fit them to a collection's form."""

import itertools
from collections import Counter
from dataclasses import dataclass

import numpy as np

from casekin.arrays import Complex, Integers, Mask
from casekin.errors import InputError
from casekin.outlines.catalogue import Catalogue
from casekin.outlines.correspondence import SAMPLE_SIZE, Form, first_form, matched, resampled_evenly
from casekin.outlines.outlines import Outlines
from casekin.outlines.procrustes import as_vectors, preshapes

RESAMPLED_POINTS = 100
POINT_COUNTS = range(3, 2001)
MOST_OUTLINES, MOST_POINTS = 250_000, 10_000_000  # In one collection.
USUAL_SHARE = 0.5  # If more than this share have one length, the others are faulty, not freehand.
POINTS_AT_ONCE = 500_000  # Matching needs several times their memory.
MOST = 0.8  # Of one volume's slices must face the other way, for all to be mirrored.
THINNEST = 1e-6
LARGEST = 1e15


@dataclass(frozen=True)
class Conformed:
    catalogue: Catalogue
    form: Form
    mirrored: int


def conformed(
    outlines: Outlines,
    form: Form | None = None,
    closed: bool | None = None,
    resample: int | None = None,
) -> Conformed:
    """Fit outlines to a collection's form or, without one, find the form that they share."""
    if not outlines.names:
        raise InputError("Give one outline or more, with x and y columns.")
    lengths = np.array([len(points) for points in outlines.points])
    joined = _checked_points(outlines, lengths)
    if form:
        count, closed, resampled = len(form.mean), form.closed, form.resampled
    else:
        count, resampled = _correspondence(outlines, lengths, resample)
        closed = outlines.closed if closed is None else closed
        closed = _look_closed(outlines.points) if closed is None else closed
    check_room(len(outlines.names), count)
    points: Complex
    if resampled:
        even = (resampled_evenly(outline, count, closed) for outline in outlines.points)
        points = np.fromiter(even, (np.complex128, count), len(lengths))
    else:
        advice = "" if form else ' If the points do not correspond, set the option "resample".'
        _refuse(outlines, lengths != count, f"does not have the others' {count} points", advice)
        points = joined.reshape(-1, count)
    shapes = preshapes(points)
    # On a line, the squares of a pre-shape's points all point one way.
    is_flat = abs(np.einsum("ij,ij->i", shapes, shapes)) > 1 - THINNEST
    is_point = (points == points[:, :1]).all(axis=1)
    _refuse(outlines, is_point | (is_flat & closed), "is degenerate: it encloses no area")
    form = form or first_form(shapes, closed, resampled, outlines.are_slices)
    mirrored, together = np.zeros(len(points), np.bool_), None
    if outlines.are_slices:
        sample = slice(None, None, max(1, len(points) // SAMPLE_SIZE))
        together = bool(matched(points[sample], shapes[sample], form)[1].mean() > MOST)
    for first in range(0, len(points), step := POINTS_AT_ONCE // count):
        some = slice(first, first + step)
        points[some], mirrored[some] = matched(points[some], shapes[some], form, together)
    names = frozenset(itertools.compress(outlines.names, mirrored.tolist()))
    catalogue = Catalogue(
        outlines.names, points, outlines.fields, closed, resampled, form.as_drawn, names
    )
    return Conformed(catalogue, form, len(names))


def check_room(outlines: int, points_each: int) -> None:
    if outlines > MOST_OUTLINES or outlines * points_each > MOST_POINTS:
        raise InputError(
            f"{outlines:,} outlines of {points_each} points are over the limit for a collection: "
            f"{MOST_OUTLINES:,} outlines, and {MOST_POINTS:,} points in all."
        )


def _checked_points(outlines: Outlines, lengths: Integers) -> Complex:
    """Every outline's points, end to end."""
    _refuse(outlines, lengths < POINT_COUNTS[0], f"has fewer than {POINT_COUNTS[0]} points")
    if len(set(outlines.names)) < len(outlines.names):
        counts = Counter(outlines.names)
        is_shared = np.array([counts[name] > 1 for name in outlines.names])
        _refuse(outlines, is_shared, "shares its name with another outline")
    joined = np.concatenate(outlines.points, dtype=np.complex128)
    values = as_vectors(joined)
    is_sound = (values > -LARGEST) & (values < LARGEST)
    starts = 2 * (np.cumsum(lengths) - lengths)
    _refuse(
        outlines,
        ~np.logical_and.reduceat(is_sound, starts),
        "has a missing or non-finite coordinate",
    )
    return joined


def _correspondence(
    outlines: Outlines, lengths: Integers, resample: int | None
) -> tuple[int, bool]:
    """How many points a new collection's outlines have, and whether they are resampled to it."""
    usual, votes = Counter(lengths.tolist()).most_common(1)[0]
    correspond = outlines.corresponding
    if correspond is None:
        correspond = votes > USUAL_SHARE * len(lengths)
    count = resample or (usual if correspond else RESAMPLED_POINTS)
    if count not in POINT_COUNTS:
        limits = f"{POINT_COUNTS[0]} to {POINT_COUNTS[-1]}"
        raise InputError(f'An outline has {limits} points, not {count}. Set the option "resample".')
    return count, bool(resample) or not correspond


def _refuse(outlines: Outlines, faulty: Mask, fault: str, advice: str = "") -> None:
    if faulty.any():
        first, others = int(faulty.argmax()), int(faulty.sum()) - 1
        rest = f" So do {others} more." if others else ""
        name, origin = outlines.names[first], outlines.origins[first]
        raise InputError(f'{origin}: "{name}" {fault}.{rest}{advice}')


def _look_closed(outlines: list[Complex]) -> bool:
    """Whether the ends are, as a rule, no farther apart than neighbouring points can be."""

    def closes(z: Complex) -> bool:
        longest_step, extent = abs(np.diff(z)).max(), abs(z - z[0]).max()
        return bool(abs(z[0] - z[-1]) <= max(1.5 * longest_step, 0.1 * extent))

    return bool(np.mean([*map(closes, outlines[:: max(1, len(outlines) // 100)])]) > 0.5)
