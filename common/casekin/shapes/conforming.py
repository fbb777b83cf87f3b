"""Check outlines, and bring them into correspondence and into one handedness."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from casekin.arrays import Complex, Mask
from casekin.errors import InputError
from casekin.shapes.catalogue import Catalogue
from casekin.shapes.outlines import Outlines
from casekin.shapes.procrustes import preshapes, procrustes_mean

RESAMPLED_POINTS = 100
POINT_COUNTS = range(3, 2001)
MOST_OUTLINES = 1_000_000
USUAL_SHARE = 0.5  # If more than this share have one length, the others are faulty, not freehand.
THINNEST = 1e-6
SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class Form:
    """What a collection's outlines have in common."""

    mean: Complex
    closed: bool
    resampled: bool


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
    if not 0 < len(outlines.names) <= MOST_OUTLINES:
        raise InputError(f"Give from 1 to {MOST_OUTLINES:,} outlines, with x and y columns.")
    lengths = np.array([len(points) for points in outlines.points])
    _refuse(outlines, lengths < POINT_COUNTS[0], f"has fewer than {POINT_COUNTS[0]} points")
    last = {name: row for row, name in enumerate(outlines.names)}
    is_repeated = np.array([last[name] != row for row, name in enumerate(outlines.names)])
    _refuse(outlines, is_repeated, "has the name of a later outline")
    joined = np.concatenate(outlines.points)
    is_sound = np.logical_and.reduceat(
        abs(joined.real) + abs(joined.imag) < 1e15, np.cumsum(lengths) - lengths
    )
    _refuse(outlines, ~is_sound, "has a missing or non-finite coordinate")

    usual, votes = Counter(lengths.tolist()).most_common(1)[0]
    if form:
        count, closed, resampled = len(form.mean), form.closed, form.resampled
    else:
        corresponding = (
            votes > USUAL_SHARE * len(lengths)
            if outlines.corresponding is None
            else outlines.corresponding
        )
        resampled = bool(resample) or not corresponding
        count = resample or (RESAMPLED_POINTS if resampled else usual)
        closed = next(
            flag
            for flag in (closed, outlines.closed, _look_closed(outlines.points))
            if flag is not None
        )
    if count not in POINT_COUNTS:
        raise InputError(
            f"An outline has {POINT_COUNTS[0]} to {POINT_COUNTS[-1]} points, not {count}. Use "
            "--resample."
        )
    if resampled:
        points = np.array([_resampled(outline, count, closed) for outline in outlines.points])
    else:
        advice = "" if form else " If the points do not correspond, use --resample."
        _refuse(outlines, lengths != count, f"does not have the others' {count} points", advice)
        points = joined.reshape(-1, count)

    shapes = preshapes(points)
    # On a line, the squares of a pre-shape's points all point one way.
    is_flat = abs(np.einsum("ij,ij->i", shapes, shapes)) > 1 - THINNEST
    is_point = (points == points[:, :1]).all(axis=1)
    _refuse(outlines, is_point | (is_flat & closed), "is degenerate: it encloses no area")
    form = form or Form(_first_mean(shapes, closed, resampled), closed, resampled)
    points, mirrored = _matched(points, shapes, form)
    return Conformed(
        Catalogue(outlines.names, points, outlines.fields, closed, resampled),
        form,
        int(mirrored.sum()),
    )


def _refuse(outlines: Outlines, faulty: Mask, fault: str, advice: str = "") -> None:
    if faulty.any():
        first, others = int(faulty.argmax()), int(faulty.sum()) - 1
        rest = f" So do {others} more." if others else ""
        raise InputError(
            f'{outlines.origins[first]}: "{outlines.names[first]}" {fault}.{rest}{advice}'
        )


def _look_closed(outlines: list[Complex]) -> bool:
    """Whether the ends are, as a rule, no farther apart than neighbouring points can be."""
    sample = outlines[:: max(1, len(outlines) // 100)]
    return bool(
        np.mean(
            [
                abs(z[0] - z[-1]) <= max(1.5 * abs(np.diff(z)).max(), 0.1 * abs(z - z[0]).max())
                for z in sample
            ]
        )
        > 0.5
    )


def _resampled(outline: Complex, count: int, closed: bool) -> Complex:
    """Evenly spaced. A closed one runs clockwise from its farthest point, wherever it began."""
    if closed:
        if (outline.conj() * np.roll(outline, -1)).imag.sum() < 0:
            outline = outline[::-1]
        following = np.roll(outline, -1)
        steps = abs(following - outline)
        centre = (outline + following) @ steps / max(2 * steps.sum(), 1e-300)
        outline = np.roll(outline, -int(abs(outline - centre).argmax()))
        outline = np.append(outline, outline[0])
    along = np.append(0, np.cumsum(abs(np.diff(outline))))
    return np.asarray(
        np.interp(np.linspace(0, along[-1], count, endpoint=not closed), along, outline)
    )


def _first_mean(shapes: Complex, closed: bool, resampled: bool) -> Complex:
    """The mean of a sample, in the handedness that most of it has."""
    sample = shapes[:: max(1, len(shapes) // SAMPLE_SIZE)]
    mean: Complex = sample[0]
    for _ in range(8 if resampled else 2):
        matched, mirrored = _matched(sample, sample, Form(mean, closed, resampled))
        mean = procrustes_mean(matched)
    if mirrored.mean() <= 0.5:
        return mean
    return mean.conj()[::-1] if resampled else mean.conj()


def _matched(points: Complex, shapes: Complex, form: Form) -> tuple[Complex, Mask]:
    """Mirror each outline, and renumber a resampled one, where that brings it nearer the mean."""
    target, count = form.mean.conj(), len(form.mean)
    if not form.resampled:
        mirrored = abs(shapes @ form.mean) > abs(shapes @ target) + 1e-9
        return (
            np.where(mirrored[:, None], points.conj(), points) if mirrored.any() else points
        ), mirrored
    # A mirrored ring is reversed as well, to stay clockwise. An open line may go either way.
    variants = [(False, 1), (True, -1)] + ([] if form.closed else [(False, -1), (True, 1)])
    scores = []
    for mirror, step in variants:
        variant = (shapes.conj() if mirror else shapes)[:, ::step]
        by_start = np.fft.ifft(np.fft.fft(variant) * np.fft.fft(form.mean).conj())
        scores.append(abs(by_start[:, : count if form.closed else 1]) - 1e-9 * mirror)
    choice, start = np.divmod(np.hstack(scores).argmax(axis=1), scores[0].shape[1])
    mirrored, steps = np.array(variants)[choice].T
    order = (np.arange(count) + start[:, None]) % count
    renumbered = np.take_along_axis(
        points, np.where(steps[:, None] < 0, count - 1 - order, order), axis=1
    )
    return np.where(mirrored[:, None], renumbered.conj(), renumbered), mirrored.astype(np.bool_)
