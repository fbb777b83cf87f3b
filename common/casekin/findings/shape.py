"""Size and shape of a mask, as IBSI defines them."""

import itertools
from dataclasses import dataclass

import numpy as np
from skimage.measure import marching_cubes

from casekin.arrays import Floats
from casekin.imaging.volume import Volume


@dataclass(frozen=True)
class Shape:
    mesh_volume_mm3: float
    surface_mm2: float
    length_mm: float  # The major axis.
    centroid_mm: Floats

    @property
    def sphericity(self) -> float:
        return float(np.cbrt(36 * np.pi * self.mesh_volume_mm3**2) / self.surface_mm2)


def measure_shape(mask: Volume) -> Shape:
    vertices, faces, *_ = marching_cubes(np.pad(mask.array, 1), 0.5, method="lorensen")
    a, b, c = (vertices @ mask.grid.steps_mm)[faces.T]
    normals = np.cross(b - a, c - a)
    volume = abs(np.einsum("ij,ij", a, normals)) / 6
    surface = np.sqrt(np.einsum("ij,ij->i", normals, normals)).sum() / 2

    centre, covariance = _moments(mask)
    covariance = mask.grid.steps_mm.T @ covariance @ mask.grid.steps_mm
    length = 4 * np.sqrt(max(0, np.linalg.eigvalsh(covariance)[-1]))
    return Shape(float(volume), float(surface), float(length), mask.grid.to_mm(centre))


def _moments(mask: Volume) -> tuple[Floats, Floats]:
    """The mean and sample covariance of the voxel indices, from the mask's three projections."""
    indices = [np.arange(n, dtype=np.float64) for n in mask.grid.shape]
    sums, products = np.zeros(3), np.zeros((3, 3))
    for i, j in itertools.combinations(range(3), 2):
        plane = mask.array.sum(axis=3 - i - j, dtype=np.int32)
        products[i, j] = products[j, i] = indices[i] @ plane @ indices[j]
        for axis, profile in ((i, plane.sum(axis=1)), (j, plane.sum(axis=0))):
            sums[axis], products[axis, axis] = indices[axis] @ profile, indices[axis] ** 2 @ profile
    count = int(plane.sum())
    return sums / count, (products - np.outer(sums, sums) / count) / max(1, count - 1)
