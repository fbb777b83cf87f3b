"""Place a patient's points in the standard body, by the patient's own landmarks."""

from dataclasses import dataclass

import numpy as np

from casekin.anatomy.organs import ORGANS
from casekin.anatomy.sites import LUNGS
from casekin.api.findings import Case, Organ
from casekin.arrays import Floats

STANDARD_LUNGS = [
    Organ(name, 1700, None, None, None, ORGANS[name].centre, (x0, -92, 20), (x1, 92, 235), False)
    for name, x0, x1 in (("right_lung", -127, 0), ("left_lung", 0, 127))
]
CHEST_MM = np.array([254, 184])  # Across and through both lungs.
APEX_MM, BLADDER_FLOOR_MM = 235, -320
APEX_ML = 500  # So little of a lung does not show the chest's size.
SCALES = (0.6, 2)  # From a very large adult to a child. Beyond these, a landmark is wrong.


@dataclass(frozen=True)
class Placement:
    """A patient's `origin` goes to `anchor`, and each axis has a scale."""

    origin: Floats
    anchor: Floats
    scales: Floats  # Leftward, backward, and down the trunk.

    @classmethod
    def of(cls, case: Case) -> Placement | None:
        """None without any landmark. The lungs' bases are none, as they move with each breath."""
        if not case.organs:
            return None
        if not (lungs := [organ for organ in case.organs if organ.name in LUNGS]):
            whole = [organ for organ in case.organs if not organ.cut_off] or case.organs
            centres = [(organ.centroid_mm, ORGANS[organ.name].centre) for organ in whole]
            return cls(*np.mean(centres, axis=0), scales=np.ones(3))  # type: ignore[misc]
        low = np.min([lung.low_mm for lung in lungs], axis=0)
        high = np.max([lung.high_mm for lung in lungs], axis=0)
        if len(lungs) == 1:
            reach = max(high[0] - case.midline_mm, case.midline_mm - low[0])
            low[0], high[0] = case.midline_mm - reach, case.midline_mm + reach
        scales = np.append(CHEST_MM / (high - low)[:2], 1)
        if all(lung.cut_off and lung.volume_ml < APEX_ML for lung in lungs):
            scales[:] = 1
        if (bladder := case.organ("bladder")) and bladder.low_mm[2] < low[2]:
            scales[2] = (APEX_MM - BLADDER_FLOOR_MM) / (high[2] - bladder.low_mm[2])
        origin = np.append((low + high)[:2] / 2, high[2])
        return cls(origin, np.array([0.0, 0, APEX_MM]), scales.clip(*SCALES))

    def standard(self, points_mm: Floats) -> Floats:
        return np.asarray((points_mm - self.origin) * self.scales + self.anchor)

    def own(self, standard_mm: Floats) -> Floats:
        return np.asarray((standard_mm - self.anchor) / self.scales + self.origin)


def place_in(organ: Organ, points_mm: Floats) -> Floats:
    """From -1 to 1 across the organ's box: leftward, backward, upward."""
    low, high = np.array(organ.low_mm), np.array(organ.high_mm)
    return np.asarray((2 * points_mm - low - high) / (high - low))
