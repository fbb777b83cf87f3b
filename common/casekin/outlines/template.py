"""Fit a collection's mean shape to an image: the deformable template with orthogonal curves.

Each point slides along its own curve, and dynamic programming finds the best place for all of
them at once. The collection's modes of variation then reshape the template, for a finer pass.
"""

from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from casekin.arrays import Complex
from casekin.outlines.curves import STEPS, best_path, lengths_of, normals_of, orthogonal_curves
from casekin.outlines.edges import Box, Edges, Inside, Window
from casekin.outlines.pictures import Picture
from casekin.outlines.procrustes import as_shapes, stretched
from casekin.outlines.space import OutlineSpace

# Lengths are in units of the box's size.
PASSES = ((0.20, 0.030), (0.13, 0.020), (0.08, 0.014), (0.05, 0.012))  # Reach, and blur.
TURNS_DEGREES = (0, -12, 12, -24, 24)
MODES = 12
STIFFNESS = 3.6  # Cost of a slope between neighbouring points, against an edge of strength one.
EDGE_NOISE, EDGE_SAMPLES = 0.02, 40  # However many points it has, an outline counts as this many.
POSE_DEVIATION = 0.08
BOX_PULL = 6.0  # Cost of a squared move, so that the nearer of two edges wins.
PRIOR = 0.003  # Cost of an unusual shape, in choosing between starting turns.


@dataclass(frozen=True)
class Template:
    mean: Complex
    modes: Complex  # A row each, one standard deviation long.
    closed: bool

    @classmethod
    def of(cls, space: OutlineSpace, closed: bool) -> "Template":
        axes = space.frame.axes[:, :MODES]
        return cls(space.mean, as_shapes((axes * (space.vectors @ axes).std(axis=0)).T), closed)

    def mirrored(self) -> "Template":
        """For a film that faces the other way."""
        return Template(-self.mean.conj(), -self.modes.conj(), self.closed)

    def placed(self, half: complex, turn: complex = 1) -> tuple[Complex, Complex]:
        """The mean, stretched to fill a centred box, and the ways in which it may then change."""
        mean, modes = self.mean * turn, self.modes * turn
        low, high = (complex(f(mean.real), f(mean.imag)) for f in (np.min, np.max))
        across = 2 * half.real / max((high - low).real, 1e-3)
        down = 2 * half.imag / max((high - low).imag, 1e-3)
        start, ones = stretched(mean - (low + high) / 2, across, down), np.ones(len(mean))
        pose = [ones, 1j * ones, start.real, 1j * start.imag, 2 * start.imag, 2j * start.real]
        return start, np.vstack([POSE_DEVIATION * np.array(pose), stretched(modes, across, down)])


def fit_template(
    template: Template, picture: Picture, box: Box, inside: Inside | None = None
) -> Complex:
    """Return the outline in pixels. Its points correspond to the collection's."""
    window = Window.of(picture, box)
    inside = inside or ("cavity" if picture.modality == "MR" and template.closed else "bright")
    edges = Edges(window, inside, [blur for _, blur in PASSES])
    turns = np.exp(1j * np.radians(TURNS_DEGREES))
    _, best = max((_fit(template, edges, window.half, turn) for turn in turns), key=itemgetter(0))
    return window.in_pixels(best)


def _fit(template: Template, edges: Edges, half: complex, turn: complex) -> tuple[float, Complex]:
    start, basis = template.placed(half, turn)
    outline, points = start, np.arange(len(start))
    for reach, blur in PASSES:
        curves = orthogonal_curves(outline, reach, template.closed)
        evidence, lengths = edges.along(curves, blur), lengths_of(outline, template.closed)
        offsets = np.linspace(-reach, reach, 2 * STEPS + 1)
        gaps = np.maximum(abs(outline - np.roll(outline, 1)), 0.01)
        gains = lengths[:, None] * (evidence - BOX_PULL * offsets**2)
        chosen = best_path(gains, STIFFNESS * (reach / STEPS) ** 2 / gaps, template.closed)
        found, trust = curves[points, chosen], evidence[points, chosen].clip(0.05, 1)
        # Only the move across the outline is seen. The modes decide how points slide along it.
        normals = normals_of(outline, template.closed).conj()
        rows, moves = (basis * normals).real, ((found - start) * normals).real
        weighted = rows * trust * lengths / lengths.sum() * EDGE_SAMPLES / EDGE_NOISE**2
        amounts = np.linalg.solve(weighted @ rows.T + np.eye(len(basis)), weighted @ moves)
        outline = start + amounts @ basis
    score = np.average(evidence[points, chosen], weights=lengths) - PRIOR * amounts @ amounts
    return float(score), (outline + found) / 2
