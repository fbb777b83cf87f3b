"""Give outlines the same number of points, the same start and the same handedness."""

from dataclasses import dataclass

import numpy as np

from casekin.arrays import Complex, Mask
from casekin.outlines.procrustes import procrustes_mean

SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class Form:
    """What a collection's outlines have in common."""

    mean: Complex
    closed: bool
    resampled: bool
    # Nothing is mirrored. The outlines are slices of volumes, whose handedness is the patient's,
    # and a guess for each would part two that lie side by side.
    as_drawn: bool = False


def resampled_evenly(outline: Complex, count: int, closed: bool) -> Complex:
    """Evenly spaced. A closed one runs clockwise from its farthest point, wherever it began."""
    if closed:
        if (outline.conj() * np.roll(outline, -1)).imag.sum() < 0:
            outline = outline[::-1]
        following = np.roll(outline, -1)
        steps = abs(following - outline)
        centre = (outline + following) @ steps / np.maximum(2 * steps.sum(), 1e-300)
        outline = np.roll(outline, -int(abs(outline - centre).argmax()))
        outline = np.append(outline, outline[0])
    along = np.append(0, np.cumsum(abs(np.diff(outline))))
    even = np.linspace(0, along[-1], count, endpoint=not closed)
    return np.asarray(np.interp(even, along, outline))


def first_form(shapes: Complex, closed: bool, resampled: bool, as_drawn: bool) -> Form:
    """From the mean of a sample, in the handedness that most of it has."""
    sample = shapes[:: max(1, len(shapes) // SAMPLE_SIZE)]
    mean: Complex = sample[0]
    for _ in range(8 if resampled else 2):
        alike, mirrored = matched(sample, sample, Form(mean, closed, resampled, as_drawn))
        mean = procrustes_mean(alike)
    if mirrored.mean() > 0.5:
        mean = mean.conj()[::-1] if resampled else mean.conj()
    return Form(mean, closed, resampled, as_drawn)


def matched(
    points: Complex, shapes: Complex, form: Form, mirror_all: bool | None = None
) -> tuple[Complex, Mask]:
    """Mirror each outline, and renumber a resampled one, where that brings it nearer the mean."""
    mirror_all = False if form.as_drawn else mirror_all
    target, count = form.mean.conj(), len(form.mean)
    if not form.resampled:
        mirrored = abs(shapes @ form.mean) > abs(shapes @ target) + 1e-9
        mirrored = mirrored if mirror_all is None else np.full(len(points), mirror_all)
        return _mirrored(points, mirrored), mirrored
    # A mirrored ring is reversed as well, to stay clockwise. An open line may go either way.
    variants = [(False, 1), (True, -1)] + ([] if form.closed else [(False, -1), (True, 1)])
    variants = [one for one in variants if mirror_all in (None, one[0])]
    scores = []
    for mirror, step in variants:
        variant = (shapes.conj() if mirror else shapes)[:, ::step]
        by_start = np.fft.ifft(np.fft.fft(variant) * np.fft.fft(form.mean).conj())
        scores.append(abs(by_start[:, : count if form.closed else 1]) - 1e-9 * mirror)
    choice, start = np.divmod(np.hstack(scores).argmax(axis=1), scores[0].shape[1])
    mirrored, steps = np.array(variants)[choice].T
    order = (np.arange(count) + start[:, None]) % count
    order = np.where(steps[:, None] < 0, count - 1 - order, order)
    return _mirrored(np.take_along_axis(points, order, axis=1), mirrored == 1), mirrored == 1


def _mirrored(points: Complex, chosen: Mask) -> Complex:
    return np.where(chosen[:, None], points.conj(), points) if chosen.any() else points
