"""Share each lesion among the sites. Shares change smoothly, so a small move changes little.

What masks and the CT show comes first. The atlas shares out the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casekin.anatomy.body import Placement, place_in
from casekin.anatomy.sites import BODY_PARTS, LEAVES, LUNGS, SITE_NAMES, SITES, lineage
from casekin.api.findings import Candidate, Case, Lesion
from casekin.arrays import Floats, Integers

# Row i marks the leaves that lie in site i.
HOLDS = np.array([[name in lineage(leaf.name) for leaf in LEAVES] for name in SITES], np.float64)
ROWS = {name: row for row, name in enumerate(SITES)}
COLUMNS = {leaf.name: column for column, leaf in enumerate(LEAVES)}
SURE = 0.6  # A site is named if it has this much of a lesion.
TAIL = 5  # How fast a patch's claim fades. It never ends, so every point has a site.
BORDER_MM, BLUR_MM = 2, 4  # Of a mask's edge: a lesion pushes it out, and breathing moves it.
ATLAS_BLUR = 0.15  # Of an organ's radius, where no mask shows it.
# The zones that the detector tells by the CT, and the site that each stands for.
CT_SITES = {"chest_wall": "outer_chest"} | {
    name: name for name in ("spine", "mediastinum", "heart")
}
CT_TRUST = 0.6
# In a lung's box, scaled to run from -1 to 1 towards the back and towards the apex.
OBLIQUE_NORMAL, OBLIQUE_OFFSET, HORIZONTAL_HEIGHT = (0.72, -0.69), 0.18, 0.03
FISSURE_BLUR = 0.05
HILUM_REACH, HILUM_BLUR = 1.4, 0.7  # Into its lung, in the radii of its patch.

_OWNERS = np.array([[own is leaf for own in LEAVES] for leaf in LEAVES for _ in leaf.patches])
_CENTRES, _RADII = np.array([patch for leaf in LEAVES for patch in leaf.patches]).swapaxes(0, 1)
_SOLID = np.array([leaf.is_solid for leaf in LEAVES])
_IS_PART = np.isin([*SITES], BODY_PARTS)
_MIXED = (*BODY_PARTS, "outer_chest", "pelvis", "bone")  # Their parts differ by more than a side.
# Ribs, the skull and the long bones have no leaves of their own.
_BONY = HOLDS[[ROWS[name] for name in ("bone", "chest_wall", "head", "arm")]].sum(axis=0)
BELOW_ISCHIUM_MM, HIP_BLUR_MM = -375, 4  # Above it, the thigh's patch would claim the pubis.
Focus = Lesion | Candidate


@dataclass(frozen=True)
class Places:
    """A row for each focus. Both are zero where the study has no landmark."""

    points: Floats  # In the standard body.
    leaves: Floats
    given: Integers  # A site that must not be named more finely, or else -1.
    is_female: bool = False

    @classmethod
    def of(cls, case: Case, foci: Sequence[Focus]) -> Places:
        own = np.array([focus.centroid_mm for focus in foci]).reshape(-1, 3)
        given = np.array([*map(_given_site, foci)], np.int64)
        if (body := Placement.of(case)) is None:
            return cls(np.zeros_like(own), np.zeros((len(foci), len(LEAVES))), given)
        points = body.standard(own)
        squares = (((points[:, None] - _CENTRES) / _RADII) ** 2).sum(axis=2)
        nearness = (1 + squares / TAIL) ** -TAIL @ _OWNERS
        around = _as_shares(nearness * ~_SOLID)
        inside = _step((1 - np.sqrt(squares)) / (2 * ATLAS_BLUR)) @ _OWNERS * _SOLID
        sided = np.ones_like(nearness)  # So that "a lung" is the one that is near.
        for name in LUNGS:
            if lung := case.organ(name):
                sided[:, HOLDS[ROWS[name]] > 0] = (nearness @ HOLDS[ROWS[name]])[:, None]
                patch = _OWNERS[:, COLUMNS[name.replace("lung", "hilum")]].argmax()
                hilar = _step((HILUM_REACH - np.sqrt(squares[:, patch])) / HILUM_BLUR)
                inside *= 1 - hilar[:, None] * HOLDS[ROWS[name]]
                for leaf, share in _lung_parts(name, place_in(lung, own), hilar).items():
                    nearness[:, COLUMNS[leaf]] = share
        seen, evidence = np.zeros_like(nearness), [*map(_evidence, foci)]
        for name in sorted({name for one in evidence for name in one}):
            shares = np.array([[one.get(name, np.nan)] for one in evidence])
            seen += np.nan_to_num(shares) * _as_shares(
                (nearness + 1e-30) * sided * _leaves_for(name, points)
            )
            inside *= 1 - ~np.isnan(shares) * HOLDS[ROWS[name]]
        return cls(points, _filled(_filled(seen, inside), around), given, case.sex == "F")

    @property
    def sites(self) -> Integers:
        """The finest site that each focus surely lies in, as its place in SITE_NAMES.

        Where none is sure, it is the part of the body that holds the most.
        """
        shares = self.leaves @ HOLDS.T
        sure = shares >= SURE  # These form one lineage, the finest last.
        region = np.where(shares.any(axis=1), (shares * _IS_PART).argmax(axis=1), len(SITES))
        found = np.where(sure.any(axis=1), len(SITES) - 1 - sure[:, ::-1].argmax(axis=1), region)
        if self.is_female:
            found[found == ROWS["prostate"]] = ROWS["pelvis"]
        return np.where(self.given < 0, found, self.given)

    @property
    def names(self) -> list[str]:
        return [SITE_NAMES[site] for site in self.sites]


def share_within(depth_mm: Floats) -> Floats:
    """Of a lesion whose centre lies this deep in a mask, or at a negative depth outside it."""
    return _step((depth_mm + BORDER_MM) / (2 * BLUR_MM))


def with_detectors_word(within: dict[str, float], site: str) -> dict[str, float]:
    if site not in CT_SITES:
        return within
    return {name: (1 - CT_TRUST) * share for name, share in within.items()} | {
        CT_SITES[site]: CT_TRUST
    }


def _leaves_for(site: str, points: Floats) -> Floats:
    if site != "bone":
        return np.asarray(HOLDS[ROWS[site]])
    in_legs = _step((BELOW_ISCHIUM_MM - points[:, 2:]) / HIP_BLUR_MM)
    return np.asarray(_BONY + in_legs * HOLDS[ROWS["leg"]])


def _given_site(focus: Focus) -> int:
    """What a reviewer calls bone keeps that name, though it may be searched as the chest wall."""
    return next((ROWS[name] for name in (*_MIXED, "prostate") if focus.within == {name: 1}), -1)


def _evidence(focus: Focus) -> dict[str, float]:
    """A focus that was not measured against the masks has the detector's word alone."""
    if focus.within is not None:
        return focus.within
    organs = {name: float(focus.site == name) for name in (*sorted(LUNGS), "brain")}
    return with_detectors_word(organs, focus.site)


def _lung_parts(lung: str, places: Floats, hilar: Floats) -> dict[str, Floats]:
    """Lobes are estimated by planes laid through the lung's box."""
    side, (_, backward, upward) = lung.removesuffix("_lung"), places.T
    behind = OBLIQUE_NORMAL[0] * backward + OBLIQUE_NORMAL[1] * upward - OBLIQUE_OFFSET
    lobes = {"lower": (lower := _step(behind / FISSURE_BLUR))}
    if side == "right":
        lobes["middle"] = (1 - lower) * _step((HORIZONTAL_HEIGHT - upward) / FISSURE_BLUR)
    lobes["upper"] = (1 - sum(lobes.values())).clip(0)  # type: ignore[union-attr]
    parts = {f"{side}_{lobe}_lung": (1 - hilar) * share for lobe, share in lobes.items()}
    return parts | {f"{side}_hilum": hilar}


def _filled(shares: Floats, claims: Floats) -> Floats:
    """The claims divide what is left. Neither may exceed the whole."""
    shares, claims = (
        one / np.maximum(1, one.sum(axis=1, keepdims=True)) for one in (shares, claims)
    )
    return np.asarray(shares + (1 - shares.sum(axis=1, keepdims=True)).clip(0) * claims)


def _as_shares(amounts: Floats) -> Floats:
    return np.asarray(amounts / amounts.sum(axis=-1, keepdims=True))


def _step(depth: Floats | float) -> Floats:
    return np.asarray((1 + np.tanh(depth)) / 2)
