"""What a collection's boundary looks like, as learned from outlined images.

For each pass of a fit, a network reads the image along a point's orthogonal curve, and says how
likely each place on it is to be the boundary.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, chain

import numpy as np
from numpy.random import Generator
from scipy import ndimage, special
from scipy.spatial import KDTree

from casekin.arrays import Array, Complex, Floats
from casekin.outlines import perceptron
from casekin.outlines.correspondence import resampled_evenly
from casekin.outlines.curves import (
    STEPS,
    best_path,
    gaps_of,
    lengths_of,
    normals_of,
    orthogonal_curves,
)
from casekin.outlines.edges import Box, Window
from casekin.outlines.pictures import Picture
from casekin.outlines.procrustes import stretched
from casekin.outlines.template import Template, reshaped

# Lengths are in units of the box's size.
REACHES = 0.24, 0.12, 0.07
BLURS = 0.006, 0.025, 0.08
RESOLUTION = 80
MARGIN = 0.6 + 0.6j
TRIALS = 700  # Rough boxes to learn from, however many examples there are.
STIFFNESS, SHAKE, TRUST, FOUND = 25, 0.18, 2, 0.5
BLOTCHES, BEND = 0.6, 0.1
NUDGES = 0, 0.04, -0.04, 0.04j, -0.04j  # The fits from these starts are averaged.
_PLACES = np.arange(2 * STEPS + 1)
_ACROSS = np.linspace(-1.3, 1.3, 25)
_FAR = np.linspace(-0.4, 0.4, 13)
_LATTICE = np.add.outer(1j * np.linspace(-0.9, 0.9, 13), np.linspace(0.07, 0.8, 7)).ravel()


@dataclass(frozen=True)
class Appearance:
    passes: list[perceptron.Layers]
    sidedness: Array

    @classmethod
    def from_bytes(cls, stored: bytes) -> Appearance:
        sidedness, *layers = _unpacked(stored)
        return cls(
            [[*one] for one in batched(layers, len(layers) // len(REACHES), strict=True)], sidedness
        )

    def as_bytes(self) -> bytes:
        return _packed(self.sidedness, *chain(*self.passes))

    def facing(self, window: Window) -> float:
        """Over 1 if it clearly faces as the examples do, and under -1 if it clearly does not."""
        patch = Surroundings.of(window)
        return float(_View(patch.blurred(), patch.half + MARGIN).lopsidedness() @ self.sidedness)


@dataclass(frozen=True)
class Surroundings:
    """The image around a box, with square pixels, in standard scores."""

    values: Array
    half: complex

    @classmethod
    def of(cls, window: Window) -> Surroundings:
        corner = window.half + MARGIN
        y, x = np.mgrid[: int(2 * corner.imag * RESOLUTION), : int(2 * corner.real * RESOLUTION)]
        places = (x + 1j * y) / RESOLUTION - corner
        values = window.brightness(places)
        near = values[abs(stretched(places, 1 / window.half.real, 1 / window.half.imag)) < 1.3]
        scores = (values - near.mean()) / (near.std() + 1e-9)
        return cls(scores.clip(-4, 4).astype(np.float32), window.half)

    def blurred(self) -> list[Array]:
        return [ndimage.gaussian_filter(self.values, blur * RESOLUTION) for blur in BLURS]


@dataclass(frozen=True)
class Example:
    patch: Surroundings
    outline: Complex  # In the patch's units.

    @classmethod
    def of(
        cls, picture: Picture, outline: Complex, closed: bool, mirrored: bool = False
    ) -> Example:
        """The outline is in pixels."""
        box: Box = outline.real.min(), outline.imag.min(), outline.real.max(), outline.imag.max()
        window = Window.of(picture, box)
        own = stretched(outline - window.centre, 1, picture.aspect) / window.unit
        window, own = (window.flipped(), -own.conj()) if mirrored else (window, own)
        return cls(Surroundings.of(window), resampled_evenly(own, 200, closed))

    @classmethod
    def from_bytes(cls, stored: bytes) -> Example:
        values, half, outline = _unpacked(stored)
        return cls(Surroundings(values.astype(np.float32), complex(half)), outline)

    def as_bytes(self) -> bytes:
        return _packed(
            self.patch.values.astype(np.float16), np.array(self.patch.half), self.outline
        )


@dataclass(frozen=True)
class _View:
    """A patch as seen from a box, which may be another than its own."""

    images: list[Array]
    corner: complex
    shift: complex = 0
    scale: complex = 1

    def read(self, places: Complex, image: int) -> Array:
        at = (self.shift + self.scale * places + self.corner) * RESOLUTION
        values = ndimage.map_coordinates(
            self.images[image], [at.imag, at.real], order=1, mode="nearest"
        )
        return np.asarray(values)

    def lopsidedness(self) -> Array:
        """How it differs from its mirror image."""
        return np.asarray(self.read(_LATTICE, 2) - self.read(-_LATTICE.conj(), 2))

    def features(self, outline: Complex, curves: Complex, reach: float, closed: bool) -> Array:
        normals = normals_of(outline, closed)[:, None]
        line = outline[:, None] + normals * reach * _ACROSS
        beside = [self.read(line[:, ::2] + side * normals, 1) for side in (0.09j, -0.09j)]
        along = sum(self.read(curves + side * normals, 0) for side in (0, 0.025j, -0.025j)) / 3
        far = self.read(outline[:, None] + normals * _FAR, 1)
        place = np.column_stack([2 * outline, normals]).view(np.float64)
        return np.hstack([along, *beside, far, place], dtype=np.float32)


def learn(template: Template, examples: Sequence[Example]) -> Appearance:
    """Each pass learns from where the one before has left the template."""
    random, closed, appearance = np.random.default_rng(0), template.closed, []
    images = [one.patch.blurred() for one in examples[:TRIALS]]
    trials = [
        _trial(template, examples[i % len(images)], images[i % len(images)], random)
        for i in range(TRIALS)
    ]
    outlines = [start for _, _, start, _ in trials]
    for reach in REACHES:
        curves = [orthogonal_curves(outline, reach, closed) for outline in outlines]
        features = [
            view.features(outline, own, reach, closed)
            for (view, *_), outline, own in zip(trials, outlines, curves, strict=True)
        ]
        wanted = [
            _nearness(own, truth, reach) for own, (_, truth, *_) in zip(curves, trials, strict=True)
        ]
        appearance.append(
            layers := perceptron.trained(np.vstack(features), np.vstack(wanted), random)
        )
        if reach == REACHES[-1]:
            break
        # It does better on these images than it will on new ones, so the results are shaken.
        outlines = [
            _moved(perceptron.log_chances(layers, seen), own, start, basis, closed)[0]
            + random.normal(0, SHAKE, len(basis)) @ basis
            for seen, own, (_, _, start, basis) in zip(features, curves, trials, strict=True)
        ]
    rows = np.array([view.lopsidedness() for view, *_ in trials])
    return Appearance(appearance, _sidedness(rows, np.arange(TRIALS) % len(images) % 5))


def _sidedness(rows: Array, folds: Array) -> Array:
    """By ridge regression. On examples that it has left out, it is seldom under -1."""

    def fitted(own: Array) -> Array:
        products = own.T @ own
        ridge = np.eye(len(products)) * (np.trace(products) / len(products) + 1e-9)
        return np.asarray(np.linalg.solve(products + ridge, own.sum(axis=0)))

    left_out = np.concatenate(
        [rows[folds == fold] @ fitted(rows[folds != fold]) for fold in range(5)]
    )
    return np.asarray(fitted(rows) / np.maximum(0.1, 3 * left_out.std() - left_out.mean()))


def fit_taught(template: Template, appearance: Appearance, window: Window) -> Complex:
    """The outline, in the window's units."""
    patch, closed, fits = Surroundings.of(window), template.closed, []
    images, (start, basis) = patch.blurred(), template.placed(window.half)
    for nudge in NUDGES:
        view, outline = _View(images, patch.half + MARGIN, nudge), start
        for layers, reach in zip(appearance.passes, REACHES, strict=True):
            curves = orthogonal_curves(outline, reach, closed)
            chances = perceptron.log_chances(layers, view.features(outline, curves, reach, closed))
            outline, found = _moved(chances, curves, start, basis, closed)
        fits.append(nudge + outline + FOUND * (found - outline))
    return np.asarray(np.mean(fits, axis=0))


def _trial(
    template: Template, example: Example, images: list[Array], random: Generator
) -> tuple[_View, Complex, Complex, Complex]:
    """From a rough box: the view, the true outline, and the placed template with its modes."""
    half = example.patch.half
    shift = complex(*random.uniform(-0.22, 0.22, 2) * (half.real, half.imag))
    rough = complex(*random.uniform(0.88, 1.12, 2) * (half.real, half.imag))
    size = np.sqrt(rough.real * rough.imag / (half.real * half.imag))
    scale = size * np.exp(1j * random.normal(0, 0.08))
    # Blotches keep the networks from learning the few images by heart.
    size_of_patch = images[0].shape
    coarse = random.normal(0, random.uniform(0, BLOTCHES), (9, 9))
    blotches = ndimage.zoom(coarse, np.divide(size_of_patch, 9), np.float32, order=1)
    bend, gain = random.normal(0, BEND), random.lognormal(0, 0.2)
    shaken = [gain * (one + bend * (one**2 - 1).clip(max=3)) + blotches for one in images]
    view = _View(shaken, half + MARGIN, shift, scale)
    return view, (example.outline - shift) / scale, *template.placed(rough / size)


def _nearness(curves: Complex, truth: Complex, reach: float) -> Array:
    gaps = KDTree(truth[:, None].view(np.float64)).query(curves[..., None].view(np.float64))[0]
    return np.asarray(special.softmax(-0.5 * (gaps * STEPS / reach) ** 2, axis=1), np.float32)


def _moved(
    chances: Array, curves: Complex, start: Complex, basis: Complex, closed: bool
) -> tuple[Complex, Complex]:
    """The reshaped template, and the places that were found."""
    outline = curves[:, STEPS]
    lengths, gaps = lengths_of(outline, closed), gaps_of(outline)
    step = np.median(abs(curves[:, STEPS + 1] - outline))
    chosen = best_path(lengths[:, None] * chances, STIFFNESS * step**2 / gaps, closed)
    weights: Floats = special.softmax(
        chances - 0.5 * ((_PLACES - chosen[:, None]) / 4) ** 2, axis=1
    )
    found, sure = (weights * curves).sum(axis=1), (weights * chances).sum(axis=1)
    amounts = reshaped(outline, found, (TRUST * np.exp(sure)).clip(0.05, 1), start, basis, closed)
    return start + amounts @ basis, found


def _packed(*arrays: Array) -> bytes:
    np.savez(file := io.BytesIO(), *arrays)
    return file.getvalue()


def _unpacked(stored: bytes) -> list[Array]:
    with np.load(io.BytesIO(stored)) as arrays:
        return [*arrays.values()]
