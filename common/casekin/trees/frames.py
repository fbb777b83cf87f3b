"""The axes that a kd tree's boxes lie along."""

from typing import NamedTuple

import numpy as np

from casekin.arrays import Floats

SAMPLE_SIZE = 20_000  # Any rotation keeps search exact, so a sample is enough to choose one.
ROWS_AT_ONCE = 4096


class Frame(NamedTuple):
    """Orthonormal axes to build boxes along."""

    centre: Floats
    axes: Floats  # A column an axis.

    @classmethod
    def principal(cls, points: Floats) -> Frame:
        """The principal axes, which make the tightest boxes, widest first."""
        centre, deviations = _sample(points)
        return cls(centre, np.linalg.eigh(deviations.T @ deviations).eigenvectors[:, ::-1].copy())

    @classmethod
    def reordered(cls, points: Floats) -> Frame:
        """The points' own axes, as weights need, each telling most beyond those before it."""
        centre, deviations = _sample(points)
        covariance = deviations.T @ deviations
        left = np.ones(len(centre), np.bool_)
        order = []
        for _ in centre:
            axis = int(np.argmax(np.where(left, covariance.diagonal(), -np.inf)))
            if covariance[axis, axis] > 0:
                explained = np.outer(covariance[axis], covariance[axis] / covariance[axis, axis])
                covariance -= explained / 2  # Half, as a repeat still adds to the distance.
            left[axis] = False
            order.append(axis)
        return cls(centre, np.eye(len(centre))[:, order].copy())

    def place(self, points: Floats) -> Floats:
        placed: Floats = (points - self.centre) @ self.axes
        return placed

    def place_all(self, points: Floats) -> Floats:
        """In float32, and a part at a time, which spares two copies of the whole."""
        placed = np.empty(points.shape, np.float32)
        for start in range(0, len(points), ROWS_AT_ONCE):
            placed[start : start + ROWS_AT_ONCE] = self.place(points[start : start + ROWS_AT_ONCE])
        return placed


def _sample(points: Floats) -> tuple[Floats, Floats]:
    sample = points[:: max(1, len(points) // SAMPLE_SIZE)]
    centre = sample.sum(axis=0) / max(1, len(sample))
    return centre, sample - centre
