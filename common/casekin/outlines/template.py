"""Fit a collection's mean shape to an image: the deformable template with orthogonal curves.

Each point slides along its own curve, and dynamic programming finds the best place for all of
them at once. The collection's modes of variation then reshape the template, for a finer pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter

import numpy as np

from casekin.arrays import Complex, Floats
from casekin.outlines.curves import (
    STEPS,
    best_path,
    gaps_of,
    lengths_of,
    normals_of,
    orthogonal_curves,
)
from casekin.outlines.edges import Edges, Inside, Window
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
RIM_EDGE, THICKEST_RIM = 0.45, 0.11
FAINT_EDGE, CLEAR_EDGE = 0.35, 0.55  # A faint one is believed only halfway from the box.
_BLURS = [blur for _, blur in PASSES]
_RINGS = np.array([0.5, 0.6, 0.7, 1.05, 1.2, 1.35])  # Inside the template, and around it.


@dataclass(frozen=True)
class Template:
    mean: Complex
    modes: Complex  # A row each, one standard deviation long.
    closed: bool

    @classmethod
    def of(cls, space: OutlineSpace, closed: bool) -> Template:
        axes = space.frame.axes[:, :MODES]
        return cls(space.mean, as_shapes((axes * (space.vectors @ axes).std(axis=0)).T), closed)

    def mirrored(self) -> Template:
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


def edges_in(window: Window, inside: Inside | None) -> Edges:
    return Edges(window, _BLURS, of_cavity=inside == "cavity")


def fit_by_edges(
    template: Template, edges: Edges, inside: Inside, turns: Sequence[int] = TURNS_DEGREES
) -> tuple[float, Complex]:
    """The strength of the edge that it found, and the outline in the window's units."""
    sign = -1 if inside == "dark" else 1
    fits = (_fit(template, edges, sign, turn) for turn in np.exp(1j * np.radians(turns)))
    return max(fits, key=itemgetter(0))


def has_cavity(template: Template, window: Window) -> bool:
    return window.picture.modality == "MR" and template.closed


def polarity(template: Template, window: Window, edges: Edges) -> tuple[Inside, bool]:
    """With whether that is clear. A thin bright rim, such as a skull, belongs to the object."""
    (bright, outer), (dark, inner) = (_fit(template, edges, sign, 1) for sign in (1, -1))
    rim = ((outer - inner) * normals_of(outer, template.closed).conj()).real
    if min(bright, dark) > RIM_EDGE and 0 < np.median(rim) < THICKEST_RIM:
        return "bright", True
    start = template.placed(window.half)[0]
    core, around = (
        window.brightness(start[:, None] * _RINGS).reshape(len(start), 2, -1).mean(axis=2).T
    )
    brighter = np.mean(core > around)
    return "bright" if brighter > 0.4 else "dark", bool(abs(brighter - 0.4) > 0.15)


def reshaped(
    outline: Complex, found: Complex, trust: Floats, start: Complex, basis: Complex, closed: bool
) -> Floats:
    """How much of each mode. Only the move across the outline is seen: the modes do the sliding."""
    normals, lengths = normals_of(outline, closed).conj(), lengths_of(outline, closed)
    rows, moves = (basis * normals).real, ((found - start) * normals).real
    weighted = rows * trust * lengths / lengths.sum() * EDGE_SAMPLES / EDGE_NOISE**2
    return np.asarray(np.linalg.solve(weighted @ rows.T + np.eye(len(basis)), weighted @ moves))


def _fit(template: Template, edges: Edges, sign: int, turn: complex) -> tuple[float, Complex]:
    start, basis = template.placed(edges.half, turn)
    outline, points = start, np.arange(len(start))
    for reach, blur in PASSES:
        curves = orthogonal_curves(outline, reach, template.closed)
        evidence, lengths = sign * edges.along(curves, blur), lengths_of(outline, template.closed)
        offsets = np.linspace(-reach, reach, 2 * STEPS + 1)
        gaps = gaps_of(outline)
        gains = lengths[:, None] * (evidence - BOX_PULL * offsets**2)
        chosen = best_path(gains, STIFFNESS * (reach / STEPS) ** 2 / gaps, template.closed)
        found, trust = curves[points, chosen], evidence[points, chosen].clip(0.05, 1)
        amounts = reshaped(outline, found, trust, start, basis, template.closed)
        outline = start + amounts @ basis
    score = np.average(evidence[points, chosen], weights=lengths) - PRIOR * amounts @ amounts
    belief = np.interp(score, (FAINT_EDGE, CLEAR_EDGE), (0.5, 1))
    return float(score), start + belief * ((outline + found) / 2 - start)
