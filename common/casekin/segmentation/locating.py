"""Say where a focus lies, and so whether it can be trusted to be a lesion."""

from dataclasses import dataclass

import numpy as np

from casekin.arrays import Floats
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.chest import Chest
from casekin.segmentation.lungs import BONE_HU
from casekin.segmentation.zones import Zone

# The heart as two boxes, from 0 to 1 across the lungs' (x, y, z). Its back lies lower and to the
# left, which leaves the hila and the carina outside.
HEART_BOXES = np.array(
    [[(0.32, -0.05, 0.08), (0.92, 0.48, 0.50)], [(0.46, 0.48, 0.08), (0.92, 0.61, 0.44)]]
)
INLET_MM = 22  # Nodes at the thoracic inlet lie this far above the lungs' apex.
MEDIASTINUM_HALF_WIDTH_MM = 38
HILUM_MM = 55
SPINE_HALF_WIDTH_MM = 28
CHEST_WALL_MM = 45  # Farther from the lungs than this is an arm.
RIB_MM = 18  # From the pleura to the middle of a rib, with room for breathing.
BONY_SHARE = 0.12  # A rib fills little of a focus that the PET has blurred.
BULKY_ML = 25


def locate(region: Volume, ct: Volume | None, chest: Chest | None, brain: Volume | None) -> Zone:
    points = region.points_mm()
    z_mm = points[:, 2].mean()
    if brain is not None and brain.at(points).mean() > 0.25:
        return Zone.BRAIN
    if chest is None or ct is None:
        return Zone.ELSEWHERE
    if z_mm > chest.high_mm[2] + INLET_MM:
        return Zone.HEAD_AND_NECK
    (_, _, ct_bottom), (_, _, ct_top) = ct.grid.bounds_mm
    if not ct_bottom <= z_mm <= ct_top:
        return Zone.ABDOMEN if z_mm < chest.low_mm[2] else Zone.ELSEWHERE

    spot = Spot.of(region, ct, chest)
    if spot.is_wrapped_in_lung:
        return spot.lung
    if spot.is_in_spine:
        return Zone.SPINE
    if spot.is_in_rib:
        return Zone.CHEST_WALL
    if spot.is_by_heart:
        return Zone.HEART
    if spot.is_low:
        return Zone.ABDOMEN if abs(spot.place[0] - 0.5) < 0.75 else Zone.ELSEWHERE
    if spot.is_central:
        return spot.lung if spot.is_invading else Zone.MEDIASTINUM
    if spot.is_hilar or spot.has_replaced_lung:
        return spot.lung
    return Zone.CHEST_WALL if spot.to_lung_mm < CHEST_WALL_MM else Zone.ELSEWHERE


@dataclass(frozen=True)
class Spot:
    """What surrounds a focus in the chest."""

    volume_ml: float
    place: Floats  # From 0 to 1 across the lungs.
    offset_mm: float  # From the midline.
    behind_mm: float  # The vertebrae's front.
    to_lung_mm: float
    bony: float  # The share of it that is bone.
    lung: Zone
    within: float  # The share of it that lies in that lung.
    lined: float  # The share of its border that the lung lines.
    has_lung_outside: bool
    is_low: bool  # Under the diaphragm.

    @classmethod
    def of(cls, region: Volume, ct: Volume, chest: Chest) -> Spot:
        points = region.points_mm()
        centre = points.mean(axis=0)
        fine = region.resampled(ct.grid.cropped(ct.grid.box_around(region.grid)))
        lung, within, lined = _nearest_lung(region, points, chest)

        def meets_lung(direction: tuple[int, int, int]) -> bool:
            ray = centre + np.arange(0, 80, 2)[:, None] * direction
            return lung in chest.lungs and int(chest.lungs[lung].at(ray).sum()) > 5

        return cls(
            volume_ml=region.volume_ml,
            place=chest.relative(centre),
            offset_mm=abs(centre[0] - chest.midline_mm),
            behind_mm=float(centre[1] - chest.spine_front_mm(centre[2])),
            to_lung_mm=chest.lung_distance.at(centre, fill=np.inf)[0],
            bony=(ct.at(fine.points_mm() if fine.array.any() else points) > BONE_HU).mean(),
            lung=lung,
            within=within,
            lined=lined,
            has_lung_outside=meets_lung((-1 if lung == Zone.RIGHT_LUNG else 1, 0, 0)),
            is_low=centre[2] < chest.diaphragm_z_mm(centre[0]) and not meets_lung((0, 0, -1)),
        )

    @property
    def is_bulky(self) -> bool:
        return self.volume_ml > BULKY_ML

    @property
    def is_by_heart(self) -> bool:
        return any(((low < self.place) & (self.place <= high)).all() for low, high in HEART_BOXES)

    @property
    def is_wrapped_in_lung(self) -> bool:
        # The heart and the liver press into the lungs, and move against the CT with each breath.
        needed = 0.7 if (self.is_by_heart or self.is_low) and not self.is_bulky else 0.5
        return max(self.within, 1.3 * self.lined) > needed and self.bony < 2 * BONY_SHARE

    @property
    def is_in_spine(self) -> bool:
        if self.offset_mm > SPINE_HALF_WIDTH_MM:
            return False
        if self.is_low:  # The ureters and the bowel run close by, so only plain bone will do.
            return self.behind_mm > -25 and self.bony > 0.3
        if self.is_invading and self.bony < 0.3:
            return False
        return self.behind_mm > (0 if self.bony > BONY_SHARE else 8)

    @property
    def is_in_rib(self) -> bool:
        """Contrast in the great vessels is as bright as bone, but lies in the middle."""
        is_peripheral = self.offset_mm > HILUM_MM or self.behind_mm > 0 or self.place[1] < 0.15
        is_near = self.to_lung_mm < (2 * RIB_MM if self.is_low else CHEST_WALL_MM)
        return self.bony > BONY_SHARE and is_peripheral and is_near

    @property
    def is_central(self) -> bool:
        is_between = self.behind_mm < 8 and self.place[1] > -0.05
        return self.offset_mm < MEDIASTINUM_HALF_WIDTH_MM and is_between

    @property
    def is_invading(self) -> bool:
        """A large central mass that lies to one side, against a lung, has grown from that lung."""
        return self.is_bulky and self.offset_mm > 20 and self.lined > 0.1

    @property
    def is_hilar(self) -> bool:
        return self.has_lung_outside and self.offset_mm < 2 * MEDIASTINUM_HALF_WIDTH_MM

    @property
    def has_replaced_lung(self) -> bool:
        """Such as a tumour that fills an apex, and leaves no air around it."""
        is_apical = self.place[2] > 0.8 and abs(self.place[:2] - 0.5).max() < 0.3
        return self.is_bulky and bool(self.lined > 0.1 or is_apical)


def _nearest_lung(region: Volume, points: Floats, chest: Chest) -> tuple[Zone, float, float]:
    """The lung, the share of the region that lies within it, and of its border that it lines."""
    border = morph.shell(region, 0, max(6, 1.05 * max(region.grid.spacing_mm))).points_mm()
    own_side = "right_lung" if points[:, 0].mean() < chest.midline_mm else "left_lung"
    shares = {
        name: (float(chest.unnotched[name].at(points).mean()), float(lung.at(border).mean()))
        for name, lung in chest.lungs.items()
    }
    shares.setdefault(own_side, (0.0, 0.0))
    name = max(shares, key=lambda name: (sum(shares[name]), name == own_side))
    return Zone(name), *shares[name]
