"""Size and shape of a mask, as IBSI defines them."""

import itertools
from dataclasses import dataclass
from functools import cache

import numpy as np
from skimage.measure import marching_cubes

from casekin.arrays import Floats, Integers
from casekin.compiled import kernel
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
    """Of its marching-cubes mesh, which is summed by kind of cube and never built."""
    counts, heights = _cubes(np.ascontiguousarray(np.pad(mask.array, 1), np.uint8))
    kinds, corners = _triangles()
    a, b, c = corners @ mask.grid.steps_mm
    normals = np.cross(b - a, c - a)
    surface = counts[kinds] @ np.linalg.norm(normals, axis=1) / 2
    # By the divergence theorem: each triangle's shadow along the first axis, times its height.
    shadows = np.cross(corners[1] - corners[0], corners[2] - corners[0])[:, 0] / 2
    voxels = shadows @ (heights[kinds] + counts[kinds] * corners[..., 0].mean(axis=0))
    volume = abs(voxels) * mask.grid.voxel_ml * 1000

    centre, covariance = _moments(mask)
    covariance = mask.grid.steps_mm.T @ covariance @ mask.grid.steps_mm
    length = 4 * np.sqrt(max(0, np.linalg.eigvalsh(covariance)[-1]))
    return Shape(float(volume), float(surface), float(length), mask.grid.to_mm(centre))


@cache
def _triangles() -> tuple[Integers, Floats]:
    """Each triangle's kind of cube, and its corners within that."""
    cubes = {kind: (kind >> np.arange(8) & 1).reshape(2, 2, 2) for kind in range(1, 255)}
    meshes = [marching_cubes(cube, 0.5, method="lorensen") for cube in cubes.values()]
    corners = [vertices[faces.T] for vertices, faces, *_ in meshes]
    kinds = np.repeat([*cubes], [one.shape[1] for one in corners])
    return kinds, np.concatenate(corners, axis=1, dtype=np.float64)


@kernel
def _cubes(mask: Integers) -> tuple[Integers, Integers]:
    """How many cubes are of each kind, and the sum of their heights. A bit is a corner."""
    counts, heights = np.zeros(256, np.int64), np.zeros(256, np.int64)
    for z in range(mask.shape[0] - 1):
        for y in range(mask.shape[1] - 1):
            a, b, c, d = mask[z, y], mask[z, y + 1], mask[z + 1, y], mask[z + 1, y + 1]
            left = np.int64(0)
            for x in range(1, mask.shape[2]):
                right = np.int64(a[x] | b[x] << 2 | c[x] << 4 | d[x] << 6)
                kind, left = left | right << 1, right
                if kind % 255:  # The others lie wholly outside or inside.
                    counts[kind] += 1
                    heights[kind] += z
    return counts, heights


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
