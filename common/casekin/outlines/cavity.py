"""Where readers outline a bright cavity, such as a ventricle in MR.

They follow a smooth wall closely, and go round the muscles that jut in from a ragged one. Radii
are in those of the ellipse that fills the box.
"""

from collections.abc import Callable

import numpy as np
from scipy import ndimage, spatial

from casekin.arrays import Complex, Floats
from casekin.outlines.curves import best_path

RAYS = np.exp(2j * np.pi * np.arange(64) / 64)
RADII = np.arange(0, 1.5, 0.02)
LEVEL, SOFTNESS = 0.38, 0.1  # From the wall's brightness to the blood's.
STIFFNESS = 0.03
MARGIN = 0.02
BULGE, BULGE_RAYS = 3.5, 5.5  # Beyond the hull, for each unit of the dents' mean depth nearby.
# How far the image is believed over the box: for the size, the place, and then each finer wave.
TRUST = np.array([0.6, 0.82, 0.8, 0.7, 0.3, 0.15])


def cavity_radii(brightness: Callable[[Complex], Floats]) -> Floats:
    """One for each of RAYS."""
    pool = _pool_radii(
        ndimage.gaussian_filter(
            brightness(RAYS[:, None] * RADII), (0.6, 1), mode=("wrap", "nearest")
        )
    )
    hull = _hull_radii(pool)
    drawn = hull + MARGIN + BULGE * ndimage.gaussian_filter1d(hull - pool, BULGE_RAYS, mode="wrap")
    return np.asarray(1 + np.fft.irfft(np.fft.rfft(drawn - 1)[: len(TRUST)] * TRUST, len(RAYS)))


def _pool_radii(rays: Floats) -> Floats:
    """The ring with blood just inside it, and a stretch of wall outside."""
    blood = np.quantile(rays[:, (RADII > 0.2) & (RADII < 0.7)], 0.7)
    wall = np.median(rays[:, RADII > 0.85].min(axis=1))
    is_blood = np.clip(((rays - wall) / np.maximum(blood - wall, 1e-12) - LEVEL) / SOFTNESS, -1, 1)
    inside = ndimage.uniform_filter1d(is_blood, 3, origin=1)
    outside = np.roll(ndimage.uniform_filter1d(is_blood, 7, origin=-3), -1, axis=1)
    near = (RADII > 0.55) & (RADII < 1.35)
    gains = np.ascontiguousarray((inside - outside)[:, near], np.float64)
    steps = best_path(gains, np.full(len(RAYS), STIFFNESS), True)
    return np.asarray(RADII[near][steps] + RADII[1] / 2)


def _hull_radii(radii: Floats) -> Floats:
    points = radii * RAYS
    x, y, offset = spatial.ConvexHull(np.column_stack([points.real, points.imag])).equations.T
    return np.asarray(1 / ((RAYS.real[:, None] * x + RAYS.imag[:, None] * y) / -offset).max(axis=1))
