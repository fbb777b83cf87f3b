"""Voxel arrays, indexed (z, y, x), and where they lie in the patient (x, y, z in LPS mm)."""

import itertools
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from casekin.arrays import Array, Floats, Mask
from casekin.imaging.interpolation import interpolate

Box = tuple[slice, ...]
HALF = 0.5 - 1e-6  # A resampled mask ties at exactly one half in many voxels; keep those.


@dataclass(frozen=True)
class Grid:
    shape: tuple[int, ...]
    origin_mm: Floats
    steps_mm: Floats  # Row i is the move along array axis i. Gantry tilt shows as shear.

    @classmethod
    def spanning(cls, low_mm: Floats, high_mm: Floats, spacing_mm: ArrayLike) -> Grid:
        """An upright grid, centred in a box. The spacing is one number, or (x, y, z)."""
        spacing = np.broadcast_to(np.asarray(spacing_mm, np.float64), 3)
        size = np.maximum(1, np.floor((high_mm - low_mm) / spacing + 1e-3)).astype(int)
        origin = (low_mm + high_mm - (size - 1) * spacing) / 2
        return cls(tuple(size[::-1].tolist()), origin, np.diag(spacing)[::-1])

    @property
    def spacing_mm(self) -> Floats:
        return np.asarray(np.linalg.norm(self.steps_mm, axis=1))

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.steps_mm))) / 1000

    @property
    def bounds_mm(self) -> tuple[Floats, Floats]:
        corners = self.to_mm(list(itertools.product(*((-0.5, n - 0.5) for n in self.shape))))
        return corners.min(axis=0), corners.max(axis=0)

    def to_mm(self, indices: ArrayLike) -> Floats:
        return self.origin_mm + np.asarray(indices, np.float64) @ self.steps_mm

    def to_index(self, points_mm: ArrayLike) -> Floats:
        return (np.asarray(points_mm, np.float64) - self.origin_mm) @ np.linalg.inv(self.steps_mm)

    def coordinates_mm(self) -> tuple[Floats, Floats, Floats]:
        """The x, y and z of an upright grid's voxels, shaped to broadcast."""
        z, y, x = np.indices(self.shape, sparse=True)
        (dz, dy, dx), (x0, y0, z0) = self.spacing_mm, self.origin_mm
        return x0 + x * dx, y0 + y * dy, z0 + z * dz

    def cropped(self, box: Box) -> Grid:
        ranges = [range(n)[part] for n, part in zip(self.shape, box, strict=True)]
        steps = self.steps_mm * np.array([[r.step] for r in ranges])
        return Grid(tuple(map(len, ranges)), self.to_mm([r.start for r in ranges]), steps)

    def extended_over(self, others: list[Grid]) -> Grid:
        """The same lattice, with as many more slices as it takes to cover the others."""
        ends = self.to_index([end for grid in (self, *others) for end in grid.bounds_mm])[:, 0]
        first, stop = int(np.floor(ends.min() + 0.501)), int(np.ceil(ends.max() + 0.499))
        return Grid((stop - first, *self.shape[1:]), self.to_mm([first, 0, 0]), self.steps_mm)

    def box_around(self, other: Grid, margin_mm: float = 0) -> Box:
        """The part of this grid that covers another."""
        low, high = other.bounds_mm
        corners = itertools.product(*zip(low - margin_mm, high + margin_mm, strict=True))
        indices = self.to_index(list(corners))
        first = np.clip(np.floor(indices.min(axis=0) + 0.501), 0, self.shape).astype(int)
        stop = np.clip(np.ceil(indices.max(axis=0) + 0.499), 0, self.shape).astype(int)
        return tuple(map(slice, first.tolist(), stop.tolist(), strict=True))


@dataclass(frozen=True)
class Volume:
    array: Array
    grid: Grid

    def cropped(self, box: Box) -> Volume:
        return Volume(self.array[box], self.grid.cropped(box))

    def holding(self, array: Array) -> Volume:
        return Volume(array, self.grid)

    def trimmed(self) -> Volume:
        """Drop the margins that are all zero."""
        tight = self.cropped(bounding_box(self.array))
        return tight.holding(tight.array.copy())

    def upright(self) -> Volume:
        """Reorder and flip the axes to run as near to +z, +y and +x as they can."""
        cosines = self.grid.steps_mm[:, ::-1] / self.grid.spacing_mm[:, None]
        order = max(itertools.permutations(range(3)), key=lambda o: abs(cosines[list(o)]).trace())
        array, steps = self.array.transpose(order), self.grid.steps_mm[list(order)]
        turned = Volume(array, Grid(array.shape, self.grid.origin_mm, steps))
        signs = cosines[list(order)].diagonal()
        return turned.cropped(tuple(slice(None, None, -1 if sign < 0 else 1) for sign in signs))

    def binned(self, spacing_mm: float) -> Volume:
        """Average whole blocks of voxels up to about this size, so that sampling cannot alias."""
        sizes = np.clip((spacing_mm * 1.05 / self.grid.spacing_mm).astype(int), 1, self.grid.shape)
        if sizes.prod() == 1:
            return self
        (nz, ny, nx), (fz, fy, fx) = np.array(self.grid.shape) // sizes, sizes
        binned = np.empty((nz, ny, nx), self.array.dtype)
        for z in range(nz):
            slab = self.array[z * fz : (z + 1) * fz].sum(axis=0, dtype=np.float32)
            rows = sum(slab[i : ny * fy : fy] for i in range(fy))
            binned[z] = sum(np.asarray(rows)[:, i : nx * fx : fx] for i in range(fx)) / sizes.prod()
        origin = self.grid.to_mm((sizes - 1) / 2)
        return Volume(binned, Grid(binned.shape, origin, self.grid.steps_mm * sizes[:, None]))

    def resampled(self, grid: Grid, *, nearest: bool = False, fill: float = 0) -> Volume:
        """Sample on another grid. A mask is interpolated, and cut at one half."""
        source = self.cropped(self.grid.box_around(grid, max(self.grid.spacing_mm)))
        is_mask = self.array.dtype == np.bool_
        if 0 in source.grid.shape or 0 in grid.shape:
            return Volume(np.full(grid.shape, fill, self.array.dtype), grid)
        if is_mask:
            padded = np.pad(source.array, 1).astype(np.uint8)
            origin = source.grid.to_mm([-1, -1, -1])
            source = Volume(padded, Grid(padded.shape, origin, source.grid.steps_mm))
        kind = np.dtype(np.float32) if is_mask else self.array.dtype
        matrix = grid.steps_mm @ np.linalg.inv(source.grid.steps_mm)
        offset, scales = source.grid.to_index(grid.origin_mm), matrix.diagonal()
        if abs(matrix - np.diag(scales)).max() < 1e-9:
            places = [offset[i] + scales[i] * np.arange(grid.shape[i]) for i in range(3)]
            values = np.full(grid.shape, fill, kind)
            interpolate(source.array, places, values, nearest=nearest)
        else:
            import SimpleITK as sitk  # Slow to import, and only an oblique scan needs it.

            image = sitk.Resample(
                sitk.GetImageFromArray(np.ascontiguousarray(source.array, kind)),
                grid.shape[::-1],
                sitk.AffineTransform(matrix.T[::-1, ::-1].ravel().tolist(), offset[::-1].tolist()),
                sitk.sitkNearestNeighbor if nearest else sitk.sitkLinear,
                defaultPixelValue=fill,
            )
            values = sitk.GetArrayFromImage(image)
        return Volume(values >= HALF if is_mask else values, grid)

    def at(self, points_mm: ArrayLike, fill: float = 0) -> Array:
        """Return the nearest voxel's value at each point."""
        indices = np.rint(self.grid.to_index(points_mm)).astype(np.intp).reshape(-1, 3)
        inside = ((indices >= 0) & (indices < self.grid.shape)).all(axis=1)
        values = np.full(len(indices), fill, self.array.dtype)
        values[inside] = self.array[tuple(indices[inside].T)]
        return values

    def points_mm(self) -> Floats:
        """Where a mask's voxels are."""
        return self.grid.to_mm(np.argwhere(self.array))

    @property
    def volume_ml(self) -> float:
        return int(np.count_nonzero(self.array)) * self.grid.voxel_ml


def bounding_box(mask: Mask, margin: int = 0) -> Box:
    flat = np.asarray(mask.any(axis=0))
    box = []
    for filled in (mask.any(axis=(1, 2)), flat.any(axis=1), flat.any(axis=0)):
        places = np.flatnonzero(filled).tolist()
        box.append(
            slice(max(0, places[0] - margin), places[-1] + 1 + margin) if places else slice(0)
        )
    return tuple(box)
