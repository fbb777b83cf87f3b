"""Fit a collection's mean shape to an image: the deformable template with orthogonal curves.

Each point slides along its own curve, and dynamic programming finds the best place for all of
them at once. The collection's modes of variation then reshape the template, for a finer pass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from casekin.arrays import Complex, Floats, Integers
from casekin.compiled import kernel
from casekin.errors import InputError
from casekin.shapes.pictures import Picture
from casekin.shapes.procrustes import as_shapes
from casekin.shapes.space import ShapeSpace

Inside = Literal["bright", "dark", "cavity"]
Box = tuple[float, float, float, float]  # Left, top, right, bottom, in pixels.

# Lengths are in units of the box's size. The image is resampled to this many pixels a unit.
RESOLUTION = 96
MARGIN = 0.45
STEPS = 12  # Along each curve, to either side.
PASSES = ((0.20, 0.030), (0.13, 0.020), (0.08, 0.014), (0.05, 0.012))  # Reach, and blur.
TURNS_DEGREES = (0, -12, 12, -24, 24)
MODES = 12
STIFFNESS = 3.6  # Cost of a slope between neighbouring points, against an edge of strength one.
EDGE_NOISE = 0.02
POSE_DEVIATION = 0.08
BOX_PULL = 6.0  # Cost of a squared move, so that the nearer of two edges wins.
SATURATION = 1.5
PRIOR = 0.003  # Cost of an unusual shape, in choosing between starting turns.
POOL_LEVEL = 0.25  # From the wall's brightness to the blood's.
POOL_REACH = 1.13  # In radii of the box, which may be a tenth off.
POOL_MARGIN = 0.025


@dataclass(frozen=True)
class Template:
    mean: Complex
    modes: Complex  # A row each, one standard deviation long.
    closed: bool

    @classmethod
    def of(cls, space: ShapeSpace, closed: bool) -> "Template":
        axes = space.frame.axes[:, :MODES]
        return cls(space.mean, as_shapes((axes * (space.vectors @ axes).std(axis=0)).T), closed)

    def mirrored(self) -> "Template":
        """For a film that faces the other way."""
        return Template(-self.mean.conj(), -self.modes.conj(), self.closed)

    def placed(self, half: complex, turn: complex = 1) -> tuple[Complex, Complex]:
        """The mean, stretched to fill a centred box, and the ways in which it may then change."""
        mean, modes = self.mean * turn, self.modes * turn
        low, high = (complex(f(mean.real), f(mean.imag)) for f in (np.min, np.max))
        span = complex(max((high - low).real, 1e-3), max((high - low).imag, 1e-3))

        def stretched(z: Complex) -> Complex:
            return np.asarray(
                2 * (z.real * half.real / span.real + 1j * z.imag * half.imag / span.imag), complex
            )

        start, ones = stretched(mean - (low + high) / 2), np.ones(len(mean))
        pose = [ones, 1j * ones, start.real, 1j * start.imag, start.imag, 1j * start.real]
        return start, np.vstack(
            [POSE_DEVIATION * np.array(pose) * [[1], [1], [1], [1], [2], [2]], stretched(modes)]
        )


def fit_template(
    template: Template, picture: Picture, box: Box, inside: Inside | None = None
) -> Complex:
    """Return the outline in pixels. Its points correspond to the collection's."""
    left, top, right, bottom = box
    rows, columns = picture.values.shape
    centre = complex(left + right, top + bottom) / 2
    if (
        min(right - left, bottom - top) < 4
        or not (0 <= centre.real < columns and 0 <= centre.imag < rows)
        or max((right - left) / columns, (bottom - top) / rows) > 2
    ):
        raise InputError(
            "The box must be left, top, right, bottom: on the image, and 4 pixels or more."
        )
    width, height = right - left, (bottom - top) * picture.aspect
    unit = max(np.sqrt(width * height), max(width, height) / 4)
    half = complex(width, height) / (2 * unit)

    def in_pixels(z: Complex) -> Complex:
        return np.asarray(centre + unit * (z.real + 1j * z.imag / picture.aspect))

    inside = inside or ("cavity" if picture.modality == "MR" and template.closed else "bright")
    edges = _Edges(picture, in_pixels, half, unit, inside)
    fits = [_fit(template, edges, half, np.exp(1j * np.radians(turn))) for turn in TURNS_DEGREES]
    return in_pixels(max(fits, key=lambda fit: fit[0])[1])


class _Edges:
    """How steeply the image darkens outwards, around the box."""

    def __init__(
        self,
        picture: Picture,
        in_pixels: Callable[[Complex], Complex],
        half: complex,
        unit: float,
        inside: Inside,
    ):
        self._corner = -half - complex(MARGIN, MARGIN)
        y, x = np.mgrid[
            : int(-2 * self._corner.imag * RESOLUTION), : int(-2 * self._corner.real * RESOLUTION)
        ]
        places = in_pixels(self._corner + (x + 1j * y) / RESOLUTION)
        smooth = ndimage.gaussian_filter(
            picture.values, 0.4 * unit / RESOLUTION / np.array([picture.aspect, 1])
        )
        centres = [places.imag - 0.5, places.real - 0.5]
        patch = ndimage.map_coordinates(smooth, centres, order=1, mode="nearest")
        if inside == "cavity":
            patch = _pool(patch, self._corner + (x + 1j * y) / RESOLUTION, half)
        patch *= -1 if inside == "dark" else 1
        self._slopes = {
            blur: ndimage.gaussian_filter(patch, blur * RESOLUTION, (0, 1))
            + 1j * ndimage.gaussian_filter(patch, blur * RESOLUTION, (1, 0))
            for _, blur in PASSES
        }

    def along(self, curves: Complex, blur: float) -> Floats:
        """Evidence from -1 to 1. It saturates, so that one glaring edge cannot outvote the rest."""
        places = (curves - self._corner) * RESOLUTION
        slopes = ndimage.map_coordinates(
            self._slopes[blur], [places.imag, places.real], order=1, mode="nearest"
        )
        outward = np.gradient(curves, axis=1)
        fall = -(slopes * outward.conj()).real / np.maximum(abs(outward), 1e-9)
        typical = np.quantile(abs(self._slopes[blur][::3, ::3]), 0.9)
        return np.asarray(np.tanh(fall / max(SATURATION * typical, 0.2 * abs(slopes).max(), 1e-12)))


def _fit(template: Template, edges: _Edges, half: complex, turn: complex) -> tuple[float, Complex]:
    start, basis = template.placed(half, turn)
    outline, points = start, np.arange(len(start))
    for reach, blur in PASSES:
        curves = orthogonal_curves(outline, reach, template.closed)
        evidence, lengths = edges.along(curves, blur), _lengths(outline, template.closed)
        offsets = np.linspace(-reach, reach, 2 * STEPS + 1)
        gaps = np.maximum(abs(outline - np.roll(outline, 1)), 0.01)
        gains = lengths[:, None] * (evidence - BOX_PULL * offsets**2)
        chosen = best_path(gains, STIFFNESS * (reach / STEPS) ** 2 / gaps, template.closed)
        found, trust = curves[points, chosen], evidence[points, chosen].clip(0.05, 1)
        # Only the move across the outline is seen. The modes decide how points slide along it.
        normals = _normals(outline, template.closed).conj()
        rows, weights = (
            (basis * normals).real,
            trust * lengths / lengths.mean() * 40 / len(start) / EDGE_NOISE**2,
        )
        amounts = np.linalg.solve(
            (rows * weights) @ rows.T + np.eye(len(basis)),
            (rows * weights) @ ((found - start) * normals).real,
        )
        outline = start + amounts @ basis
    score = np.average(evidence[points, chosen], weights=lengths) - PRIOR * amounts @ amounts
    return float(score), (outline + found) / 2


def _pool(patch: Floats, places: Complex, half: complex) -> Floats:
    """A bright cavity's convex hull, which takes in the muscles that jut into a ventricle."""
    radii = np.hypot(places.real / half.real, places.imag / half.imag)
    wall, blood = (
        np.quantile(patch[(radii > 0.9) & (radii < 1.3)], 0.25),
        np.quantile(patch[radii < 0.6], 0.7),
    )
    bright = (patch > wall + POOL_LEVEL * (blood - wall)) & (radii < POOL_REACH)
    parts, count = ndimage.label(ndimage.binary_opening(bright, iterations=2))
    # The cavity can be in pieces, but each lies mostly inside the box.
    is_inner = np.append(False, ndimage.mean(radii, parts, np.arange(1, count + 1)) < 0.9)
    if not is_inner.any():
        return patch
    hull = (
        ndimage.distance_transform_edt(~convex_hull_image(is_inner[parts]))
        <= POOL_MARGIN * RESOLUTION
    )
    return np.asarray(hull, np.float32)


def orthogonal_curves(outline: Complex, reach: float, closed: bool) -> Complex:
    """A row for each point, running outwards. They follow one smooth field, so none can cross."""
    pulls = _normals(outline, closed) * _lengths(outline, closed)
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


def _normals(outline: Complex, closed: bool) -> Complex:
    tangents = np.roll(outline, -1) - np.roll(outline, 1) if closed else np.gradient(outline)
    turning = np.sign((outline.conj() * np.roll(outline, -1)).imag.sum()) or 1
    return np.asarray(-1j * turning * tangents / np.maximum(abs(tangents), 1e-12))


def _lengths(outline: Complex, closed: bool) -> Floats:
    steps = abs(outline - np.roll(outline, 1))
    steps[0] *= closed
    return np.asarray((steps + np.roll(steps, -1)) / 2)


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
