"""Give the planes that a mask was drawn on their thickness. It names only those that it marks."""

from dataclasses import dataclass

import numpy as np

from casekin.arrays import Floats
from casekin.imaging.limits import check_size
from casekin.imaging.series import WIDEST_STEP
from casekin.imaging.volume import Grid

THICKEST_MM = 10.5
SAME_PLANE_MM = 0.1
FINE_MM = 0.5  # For planes that are unevenly spaced.


@dataclass(frozen=True)
class Layers:
    first_mm: float
    step_mm: float
    spans: list[slice]  # The layers that each plane fills.

    @classmethod
    def of(cls, depths_mm: Floats, stated_mm: float, usual_mm: float) -> Layers:
        """`stated_mm` is the spacing, or zero. `usual_mm` serves where the planes do not tell."""
        ordered = np.sort(depths_mm)
        levels = ordered[np.append(True, np.diff(ordered) > SAME_PLANE_MM)]
        level_of = np.searchsorted(levels, depths_mm + SAME_PLANE_MM / 2) - 1
        gaps = np.diff(levels)
        near = np.array([stated_mm] * bool(stated_mm) + [*gaps[gaps < THICKEST_MM]] or [usual_mm])
        step = float(np.median(near[near < WIDEST_STEP * near.min()]))
        # A wider gap that comes twice running is another spacing, and not an empty slice.
        is_twin = np.isclose(gaps[1:], gaps[:-1], rtol=0.05) & (gaps[1:] < THICKEST_MM)
        is_spacing = (
            np.append(is_twin, False) | np.append(False, is_twin) if len(gaps) else gaps > 0
        )
        is_step = is_spacing | (gaps < WIDEST_STEP * step)
        if (abs(gaps[is_step] / step - 1) < 0.1).all():
            # Counting gap by gap keeps a short one, as at a join of beds, from adding up.
            numbers = np.cumsum([0, *np.rint(gaps / step)]).astype(int)
            step = np.ptp(levels) / numbers[-1] if numbers[-1] else step
            return cls(levels[0], step, [slice(n, n + 1) for n in numbers[level_of]])
        halves = np.concatenate([[np.nan], np.where(is_step, gaps / 2, np.nan), [np.nan]])
        below, above = halves[:-1], halves[1:]
        lows = levels - np.nan_to_num(np.where(np.isnan(below), above, below), nan=step / 2)
        highs = levels + np.nan_to_num(np.where(np.isnan(above), below, above), nan=step / 2)
        firsts, stops = (np.rint((ends - lows[0]) / FINE_MM).astype(int) for ends in (lows, highs))
        return cls(
            lows[0] + FINE_MM / 2,
            FINE_MM,
            [*map(slice, firsts[level_of], stops[level_of], strict=True)],
        )

    def grid(self, plane: Grid) -> Grid:
        """Of the layers, with the rows and columns of one slice. Depths are along its normal."""
        normal = np.cross(plane.steps_mm[2], plane.steps_mm[1])
        through = plane.steps_mm[0] / (plane.steps_mm[0] @ normal) * np.linalg.norm(normal)
        depth_mm = plane.origin_mm @ normal / np.linalg.norm(normal)
        shape = max(span.stop for span in self.spans), *plane.shape[1:]
        check_size(*shape, what="The mask")
        origin = plane.origin_mm + (self.first_mm - depth_mm) * through
        return Grid(shape, origin, np.array([through * self.step_mm, *plane.steps_mm[1:]]))
