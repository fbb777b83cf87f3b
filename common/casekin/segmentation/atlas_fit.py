"""Find the organs of any scan, by fitting the atlas to the PET and to the masks that are known.

Each organ's mean shape is matched everywhere. The height at which all match best gives the body's
place. Then the surest organ is fixed, which narrows where the rest can lie, and so on.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from casekin.anatomy.atlas import VOXEL_MM, Atlas
from casekin.anatomy.sites import LUNGS
from casekin.anatomy.tracers import Tracer, glow_of
from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph

COARSE_MM = 2 * VOXEL_MM
RING_MM = 20  # An organ is told by its contrast with this much around it.
FAINTEST_CONTRAST = 0.14  # Less than this counts against its being there.
WEIGHT = 45  # Of a whole contrast, in log odds.
LEAST_ODDS = 10  # For a body to be placed at all.
ASTRAY_MM = np.array([18, 35, 25])  # From where the body's place alone would put an organ.
FOUND_MM, CUT_MM = 8, 25  # How exactly an organ is found, and one that the scan mostly misses.


@dataclass(frozen=True)
class OrganMatch:
    """The log odds of an organ's centre at each voxel, and its share in view at each height."""

    odds: Volume
    in_view: Floats

    def best(self, mean: Floats, covariance: Floats) -> tuple[float, Floats, float]:
        """The likeliest centre under a prior, with its log odds and the share in view."""
        reach = 4 * np.sqrt(covariance.diagonal())
        box = self.odds.grid.box_around(Grid.spanning(mean - reach, mean + reach, COARSE_MM))
        near = self.odds.cropped(box)
        if not near.array.size:
            return -np.inf, mean, 0
        points = near.grid.to_mm(np.indices(near.grid.shape).reshape(3, -1).T)
        astray = ((points - mean) @ np.linalg.inv(covariance) * (points - mean)).sum(axis=1)
        odds = near.array.ravel() - astray / 2
        top = int(odds.argmax())
        weights = np.exp(odds - odds[top]) * (np.linalg.norm(points - points[top], axis=1) < 25)
        level = box[0].start + top // near.array[0].size
        return odds[top], np.average(points, axis=0, weights=weights), self.in_view[level]


def fit_centres(
    atlas: Atlas,
    coarse: Volume,
    flesh: Volume,
    ct: Grid | None,
    known: dict[str, Volume],
    tracer: Tracer,
) -> dict[str, Floats]:
    """Every organ's centre, in view or not. Empty if the scan shows none of them."""
    matches = {
        name: _match(shape, coarse.holding(likeness), ~flesh.array)
        for name, shape in atlas.shapes.items()
        if (likeness := _likeness(name, coarse, ct, known, tracer)) is not None
    }
    rows = {name: slice(3 * i, 3 * i + 3) for i, name in enumerate(atlas.shapes)}
    mean = atlas.centres_mm.ravel()
    middle = np.median(flesh.points_mm(), axis=0)
    odds, place = _place({name: mean[rows[name]] for name in matches}, matches, middle)
    if odds < LEAST_ODDS:
        return {}
    mean = mean + np.tile(place, len(rows))
    covariance = atlas.covariance + np.tile(np.diag(ASTRAY_MM**2), (len(rows), len(rows)))
    covariance += FOUND_MM**2 * np.eye(len(mean))
    found = {}
    while matches:
        best = {
            n: one.best(mean[rows[n]], covariance[rows[n], rows[n]]) for n, one in matches.items()
        }
        name = max(best, key=lambda name: best[name][0])
        (odds, centre, in_view), own = best[name], rows[name]
        if odds <= 0:
            break
        del matches[name]
        found[name] = centre
        doubt = np.interp(in_view, (0.1, 0.6), (CUT_MM, FOUND_MM)) ** 2 * np.eye(3)
        gain = covariance[:, own] @ np.linalg.inv(covariance[own, own] + doubt)
        mean, covariance = mean + gain @ (centre - mean[own]), covariance - gain @ covariance[own]
    return {name: mean[own] for name, own in rows.items()} | found


def _likeness(
    name: str, coarse: Volume, ct: Grid | None, known: dict[str, Volume], tracer: Tracer
) -> Floats | None:
    """From 0 to 1. A mask outranks the PET, and the CT has the last word on the lungs in it."""
    glow = glow_of(name, tracer)
    shown = glow and np.interp(np.log(coarse.array.clip(0.01)), np.log(glow.suvs), glow.likeness)
    masked = morph.placed(known[name], coarse.grid) if name in known else None
    if name in LUNGS and ct:
        z = coarse.grid.coordinates_mm()[2]
        in_ct = (ct.bounds_mm[0][2] < z) & (z < ct.bounds_mm[1][2])
        return np.where(in_ct, 0 if masked is None else masked, 0 if shown is None else shown)
    return shown if masked is None else 1.0 * masked


def _match(shape: Floats, likeness: Volume, air: Mask) -> OrganMatch:
    inside = np.pad(shape, RING_MM // VOXEL_MM)
    ring = (ndimage.gaussian_filter(inside, RING_MM / VOXEL_MM / 1.5) - inside).clip(0)
    means, shares = [], []
    for fine, seen_as in ((inside, likeness.array - 2 * air), (ring, likeness.array)):
        kernel = fine[tuple(slice(size // 2 % 2, None, 2) for size in fine.shape)][::-1, ::-1, ::-1]
        reach = len(kernel) // 2
        # Its centre may lie beyond the scan's ends, where nothing is known.
        roomy = np.pad(seen_as.astype(np.float32), [(reach, reach), (0, 0), (0, 0)])
        seen = np.convolve(np.ones(len(likeness.array)), kernel.sum(axis=(1, 2)))
        means.append(_convolved(roomy, kernel) / (seen[:, None, None] + 1))
        shares.append(seen / kernel.sum())
    odds = WEIGHT * np.sqrt(shares[0])[:, None, None] * (means[0] - means[1] - FAINTEST_CONTRAST)
    grid = Grid(odds.shape, likeness.grid.to_mm([-reach, 0, 0]), likeness.grid.steps_mm)
    return OrganMatch(Volume(odds, grid), shares[0])


def _convolved(values: Floats, kernel: Floats) -> Floats:
    """As scipy.signal's "same", which takes half a second to import. Only the margins wrap."""
    pairs = [*zip(values.shape, kernel.shape, strict=True)]
    size = [fft.next_fast_len(max(n + k // 2, k), real=True) for n, k in pairs]
    whole = fft.irfftn(fft.rfftn(values, size) * fft.rfftn(kernel, size), size)
    return np.asarray(whole[tuple(slice((k - 1) // 2, (k - 1) // 2 + n) for n, k in pairs)])


def _place(
    usual_mm: dict[str, Floats], matches: dict[str, OrganMatch], middle_mm: Floats
) -> tuple[float, Floats]:
    """The body's best height, and its log odds. An organ beyond the scan counts for nothing."""
    heights = middle_mm[2] + np.arange(-1800, 1800, COARSE_MM)
    total = np.zeros(len(heights))
    for name, match in matches.items():
        x, y, z = match.odds.grid.coordinates_mm()
        expected = middle_mm + usual_mm[name]
        aside = ((x - expected[0]) / ASTRAY_MM[0]) ** 2 + ((y - expected[1]) / ASTRAY_MM[1]) ** 2
        by_height = (match.odds.array - aside / 2).max(axis=(1, 2))
        shifts = np.arange(-9, 10)[:, None] * COARSE_MM
        shifted = np.interp(heights + usual_mm[name][2] + shifts, z.ravel(), by_height, 0, 0)
        total += (shifted - (shifts / ASTRAY_MM[2]) ** 2 / 2).max(axis=0)
    return total.max(), np.append(middle_mm[:2], heights[total.argmax()])
