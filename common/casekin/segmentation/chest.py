"""Landmarks that say where in the chest a point lies, worked out from the lungs."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from casekin.arrays import Floats
from casekin.imaging.volume import Grid, Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.lungs import find_midline

TYPICAL_LUNG_HEIGHT_MM = 235
CUT_AREA_SHARE = 0.12  # A lung with this much of its widest section on the last slice goes on.
VERTEBRA_HU = (30, 300)
SPINE_DEPTH_SHARE = 0.29  # Of the lungs' depth, how much lies behind the vertebrae's front.
MEDIASTINUM_HU = (-250, 300)  # Fat to contrast-filled blood.
BARE_HALF_WIDTH_MM = 28  # The mediastinum's reach where no lung borders it.
SHALLOWEST_MEDIASTINUM_MM = 55
DOME_AREA_SHARE = 0.7  # Going down, a lung's section falls below this at the diaphragm.
HIGHEST_DOME = 0.34  # Of the lungs' height. Above it, a narrowed lung means a mass.
NOTCH_RADIUS_MM = 24  # Deep enough to close over a tumour; the heart and the liver are blunter.


@dataclass(frozen=True)
class Chest:
    lungs: dict[str, Volume]
    unnotched: dict[str, Volume]  # With the notches that tumours leave closed over.
    midline_mm: float
    low_mm: Floats  # The box around both lungs, extended where the scan cuts them off.
    high_mm: Floats
    dome_z_mm: dict[str, float]
    heights_mm: Floats
    spine_fronts_mm: Floats  # The y of the vertebrae's front at each of those heights.
    lung_distance: Volume

    @classmethod
    def of(cls, ct: Volume, lungs: dict[str, Volume]) -> Chest:
        both = morph.union(list(lungs.values()), ct.grid)
        midline_mm = find_midline(ct, both)
        low, high = whole_extent(both, ct.grid)
        # With one lung gone, the chest is still as wide on its side.
        half_width = max(midline_mm - low[0], high[0] - midline_mm) if len(lungs) == 1 else 0
        low[0] = min(low[0], midline_mm - half_width)
        high[0] = max(high[0], midline_mm + half_width)
        highest_dome_mm = low[2] + HIGHEST_DOME * (high[2] - low[2])
        around = morph.padded(morph.halved(both), 60)
        return cls(
            lungs,
            {name: morph.closed(morph.halved(v), NOTCH_RADIUS_MM) for name, v in lungs.items()},
            midline_mm,
            low,
            high,
            {name: min(_dome_z_mm(lung), highest_dome_mm) for name, lung in lungs.items()},
            both.grid.coordinates_mm()[2].ravel(),
            _spine_fronts_mm(ct, both, midline_mm),
            around.holding(morph.distance_to(around)),
        )

    def spine_front_mm(self, z_mm: Floats | float) -> Floats:
        return np.asarray(np.interp(z_mm, self.heights_mm, self.spine_fronts_mm))

    def relative(self, point_mm: Floats) -> Floats:
        """From 0 to 1 across the lungs: right to left, front to back, base to apex."""
        return (point_mm - self.low_mm) / (self.high_mm - self.low_mm)

    def diaphragm_z_mm(self, x_mm: float) -> float:
        side = "right_lung" if x_mm < self.midline_mm else "left_lung"
        return self.dome_z_mm.get(side, min(self.dome_z_mm.values()))

    def mediastinum(self, ct: Volume, lungs: dict[str, Volume]) -> Volume | None:
        """The connected soft tissue between the lungs, before the spine and above the diaphragm."""
        both = morph.union(list(lungs.values()), ct.grid)
        window = ct.cropped(ct.grid.box_around(both.grid, margin_mm=10))
        x, y, z = window.grid.coordinates_mm()
        inside = morph.placed(both, window.grid)
        bare = self.midline_mm - BARE_HALF_WIDTH_MM, self.midline_mm + BARE_HALF_WIDTH_MM
        right = _medial_border(lungs.get("right_lung"), window.grid, +1, bare[0])
        left = _medial_border(lungs.get("left_lung"), window.grid, -1, bare[1])
        back = self.spine_front_mm(z)
        rows = inside.any(axis=2, keepdims=True)
        front = np.minimum(
            np.where(rows, y, np.inf).min(1, keepdims=True), back - SHALLOWEST_MEDIASTINUM_MM
        )
        floor = np.where(
            x < bare[0] - 20, self.diaphragm_z_mm(bare[0]) + 15, min(self.dome_z_mm.values())
        )
        between = (x > right) & (x < left) & ((y >= front) & (y < back) & (z >= floor)) & ~inside
        between &= (window.array > MEDIASTINUM_HU[0]) & (window.array < MEDIASTINUM_HU[1])
        return next(morph.components(window.holding(between)), None)


def cut_ends(organ: Volume, scan: Grid) -> tuple[bool, bool]:
    """Whether the scan ends inside the organ, below and above."""
    areas = organ.array.sum(axis=(1, 2))
    (low, high), (scan_low, scan_high) = organ.grid.bounds_mm, scan.bounds_mm
    near_mm = 1.5 * organ.grid.spacing_mm[0]
    ends = areas[:3].max() / areas.max(), areas[-3:].max() / areas.max()
    return (
        bool(low[2] - scan_low[2] < near_mm and ends[0] > CUT_AREA_SHARE),
        bool(scan_high[2] - high[2] < near_mm and ends[1] > CUT_AREA_SHARE),
    )


def whole_extent(lung: Volume, scan: Grid) -> tuple[Floats, Floats]:
    """A lung's box, given a typical height where the scan cuts it off."""
    low, high = lung.grid.bounds_mm
    below, above = cut_ends(lung, scan)
    missing = max(0, TYPICAL_LUNG_HEIGHT_MM - (high[2] - low[2])) / max(1, below + above)
    low[2] -= missing * below
    high[2] += missing * above
    return low, high


def _dome_z_mm(lung: Volume) -> float:
    areas = lung.array.sum(axis=(1, 2))
    return float(lung.grid.to_mm([int(np.argmax(areas >= DOME_AREA_SHARE * areas.max())), 0, 0])[2])


def _spine_fronts_mm(ct: Volume, lungs: Volume, midline_mm: float) -> Floats:
    """Expect the vertebrae a little before the lungs' back, and take the sharpest edge there."""
    rows = lungs.array.any(axis=2)
    y = lungs.grid.coordinates_mm()[1].ravel()
    back, front = np.where(rows, y, y[0]).max(axis=1), np.where(rows, y, y[-1]).min(axis=1)
    expected = back - np.clip(
        (back - front) / 2, 30, max(30, SPINE_DEPTH_SHARE * (back - front).max())
    )
    # At the bases only slivers of lung are left, which say little about the spine.
    widest = int(lungs.array.sum(axis=(1, 2)).argmax())
    expected[:widest] = np.clip(expected[:widest], expected[widest] - 20, expected[widest] + 5)

    slab = ct.cropped((ct.grid.box_around(lungs.grid)[0], slice(None), slice(None)))
    x, y, _ = (axis.ravel() for axis in slab.grid.coordinates_mm())
    profile = slab.array[..., abs(x - midline_mm) <= 10].mean(axis=2)
    rise = ndimage.gaussian_filter(profile.clip(*VERTEBRA_HU), (4, 1.5), order=(0, 1))
    astray = (y - expected[:, None]) / 12
    fronts = y[((rise.clip(min=0) + 1) * np.exp(-(astray**2) / 2)).argmax(axis=1)]
    return np.asarray(ndimage.median_filter(fronts, 15, mode="nearest"))


def _medial_border(lung: Volume | None, grid: Grid, inward: int, bare_mm: float) -> Floats:
    """The x at which a lung ends towards the midline, for each (z, y)."""
    if lung is None:
        return np.array(bare_mm)
    mask, x = morph.placed(lung, grid)[..., ::-inward], grid.coordinates_mm()[0].ravel()[::-inward]
    return np.where(mask.any(axis=2), x[mask.argmax(axis=2)], bare_mm)[..., None]
