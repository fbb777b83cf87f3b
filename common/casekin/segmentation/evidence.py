"""What the PET, the CT, the anatomy and the network each say of a focus, worked out on demand."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from casekin.anatomy.sites import LUNGS
from casekin.arrays import Floats
from casekin.imaging.volume import Volume
from casekin.segmentation import morphology as morph
from casekin.segmentation.body_map import BodyMap
from casekin.segmentation.foci import DEFAULT_FRACTION, Peak, Uptake
from casekin.segmentation.locating import locate
from casekin.segmentation.lungs import BONE_HU
from casekin.segmentation.projection_network import Opinion, Projections
from casekin.segmentation.zones import Zone

MASK_SLACK_MM, ATLAS_SLACK_MM = 8, 14  # How far an organ's uptake may lie outside its outline.
FAT_HU = (-200, -20)
MIRROR_BALL_MM = np.mgrid[-16:17:4, -10:11:5, -10:11:5].reshape(3, -1).T


@dataclass
class Scene:
    """What all of a scan's foci share."""

    ct: Volume | None
    body: BodyMap
    uptake: Uptake
    network: Projections | None
    _reaches: dict[str, Volume] = field(default_factory=dict)
    _levels: dict[str, float] = field(default_factory=dict)

    def reach(self, organ: str) -> Volume:
        if organ not in self._reaches:
            slack = (
                MASK_SLACK_MM
                if organ in self.body.organs.keys() - self.body.estimated - self.body.lit.keys()
                else ATLAS_SLACK_MM
            )
            self._reaches[organ] = morph.widened(self._outline(organ), slack)
        return self._reaches[organ]

    def level(self, organ: str) -> float:
        """The SUV of its warmer part."""
        if organ not in self._levels:
            values = self.uptake.smooth_at(morph.halved(self._outline(organ)).points_mm())
            self._levels[organ] = float(np.quantile(values, 0.75)) if len(values) else 0.0
        return self._levels[organ]

    def _outline(self, organ: str) -> Volume:
        return self.body.lit.get(organ) or self.body.organs[organ]

    @cached_property
    def depth_mm(self) -> Volume | None:
        """Under the skin."""
        flesh = self.body.flesh
        return flesh and flesh.holding(morph.distance_to(flesh.holding(~flesh.array)))


@dataclass
class Evidence:
    peak: Peak
    scene: Scene

    @cached_property
    def voxels(self) -> Volume:
        """Its own outline, which stops short of any hotter neighbour."""
        return self.scene.uptake.outline(self.peak, DEFAULT_FRACTION, alone=True)

    @cached_property
    def points_mm(self) -> Floats:
        return self.peak.core.points_mm()

    @cached_property
    def centre_mm(self) -> Floats:
        return np.asarray(self.points_mm.mean(axis=0))

    @cached_property
    def place(self) -> Floats:
        """In the standard body, as if it were on the left."""
        x, y, z = self.scene.body.standard(self.centre_mm)
        return np.array([abs(x), y, z])

    @cached_property
    def zone(self) -> Zone:
        body = self.scene.body
        return locate(self.voxels, self.scene.ct, body.chest, body.organs.get("brain"))

    @cached_property
    def is_in_lung(self) -> bool:
        """Without a CT, by how cold its surroundings are."""
        if self.scene.body.chest:
            return self.zone in LUNGS
        return self.peak.background_suv < 0.6 * self.scene.uptake.blood_suv and self.lies_in(*LUNGS)

    def lies_in(self, *organs: str, share: float = 0.6) -> bool:
        known = (self.scene.reach(name) for name in organs if name in self.scene.body.organs)
        return any(reach.at(self.points_mm).mean() > share for reach in known)

    def lies_near(self, centre: tuple[int, int, int], radii: tuple[int, int, int]) -> bool:
        return bool(np.linalg.norm((self.place - centre) / radii) < 1)

    @cached_property
    def opinion(self) -> Opinion | None:
        """The network's. A faint focus that is hidden does not earn a second picture."""
        is_hot = self.peak.suv > 2 * self.scene.uptake.blood_suv
        network = self.scene.network
        return network.opinion(self.peak.core, look_behind=is_hot) if network else None

    @cached_property
    def _axes(self) -> tuple[Floats, Floats]:
        blur = np.diag(self.voxels.grid.spacing_mm[::-1] ** 2 / 12)
        points = self.voxels.points_mm()
        spread = np.cov(points.T, bias=True) if len(points) > 1 else 0
        variances, directions = np.linalg.eigh(spread + blur)
        return np.sqrt(variances), directions

    @property
    def slenderness(self) -> float:
        """Its length over its mean width."""
        thin, wide, long = self._axes[0]
        return float(long / np.sqrt(thin * wide))

    @property
    def thickness_mm(self) -> float:
        return float(4 * self._axes[0][0])

    @property
    def is_upright(self) -> bool:
        return bool(abs(self._axes[1][2, -1]) > 0.55)

    @cached_property
    def is_paired(self) -> bool:
        """Whether the other side shows much the same."""
        x = self.scene.body.standard(self.centre_mm)[0]
        mirrored = self.centre_mm - [2 * x, 0, 0] + MIRROR_BALL_MM
        others = mirrored[~self.voxels.at(mirrored)]
        hottest = self.scene.uptake.smooth_at(others).max(initial=0)
        return bool(abs(x) > 5 and hottest > 0.65 * self.peak.suv)

    @cached_property
    def _hounsfield(self) -> Floats:
        """Empty beyond the CT."""
        if (ct := self.scene.ct) is None:
            return np.empty(0)
        near = ct.cropped(ct.grid.box_around(self.peak.core.grid))
        return near.array[self.peak.core.resampled(near.grid).array]

    @property
    def is_bony(self) -> bool:
        return bool((self._hounsfield > BONE_HU).sum() > 0.25 * len(self._hounsfield))

    @property
    def fat_share(self) -> float | None:
        """A node, however small, shows as soft tissue. None beyond the CT."""
        values = self._hounsfield
        return float(((values > FAT_HU[0]) & (values < FAT_HU[1])).mean()) if len(values) else None

    @property
    def depth_mm(self) -> float:
        depths = self.scene.depth_mm
        return float(depths.at(self.centre_mm)[0]) if depths else np.inf
