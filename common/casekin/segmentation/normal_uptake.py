"""Name the normal uptake that a focus could be. Places are in the standard body's left half."""

from collections.abc import Callable
from functools import partial

import numpy as np

from casekin.anatomy.organs import PAIRS
from casekin.anatomy.tracers import Tracer
from casekin.segmentation.evidence import Evidence
from casekin.segmentation.zones import Zone

SPOT, SWELL = 1.5, 2.2  # Times its level, that a healthy liver or spleen reaches, and gradually.
GRADUAL_ML = 40
GLARE = 0.3
URETER_PATH = np.array(
    [(48, 15, -65), (36, 8, -140), (42, 15, -215), (44, 35, -265), (24, 25, -298)]
)
URETER_REACH_MM = 27
TUBE, STRAP = 1.6, 2.5  # The slenderness at which a focus is no longer a ball, and is long.
WALL_MM = 25  # The belly's, over the bowel.
COLLARBONE_MM, JAW_MM = 215, 285


def normal_source(focus: Evidence, tracer: Tracer) -> str | None:
    """The first of the tracer's that fits. Without a fit of the atlas, only outlined organs can."""
    tests = _BY_ORGAN | _BY_PLACE if focus.scene.body.centres_mm else _BY_ORGAN
    return next((name for name in tracer.sources if name in tests and tests[name](focus)), None)


def could_be_urine(focus: Evidence) -> bool:
    """A ureter fills and empties, so it can show as a single bead."""
    if not focus.scene.body.centres_mm or focus.is_bony:
        return False
    steps = np.linspace(0, len(URETER_PATH) - 1, 40)
    path = np.column_stack([np.interp(steps, range(len(URETER_PATH)), c) for c in URETER_PATH.T])
    return bool(np.linalg.norm(path - focus.place, axis=1).min() < URETER_REACH_MM)


def _is_ureter(focus: Evidence) -> bool:
    is_thread = focus.slenderness > TUBE and focus.thickness_mm < 18
    return is_thread and focus.is_upright and could_be_urine(focus)


def _is_heart(focus: Evidence) -> bool:
    """Only the ventricles' muscle is hot. The nodes lie above it and behind."""
    if focus.is_in_lung:
        return False
    if focus.zone == Zone.HEART or not focus.scene.body.centres_mm:
        return focus.zone == Zone.HEART
    _, behind, above = focus.centre_mm - focus.scene.body.centres_mm["heart"]
    return bool(above < 20 and behind < 30 and focus.lies_in("heart") and not focus.is_bony)


def _is_mottle(organ: str, focus: Evidence) -> bool:
    most, share = (SWELL, 0.3) if focus.voxels.volume_ml > GRADUAL_ML else (SPOT, 0.6)
    return focus.lies_in(organ, share=share) and focus.peak.suv < most * focus.scene.level(organ)


def _is_bladder(focus: Evidence) -> bool:
    """Once the PET has outlined the urine, what is left of it is no more than its glare."""
    if not (is_near := focus.lies_in("bladder")) or "bladder" not in focus.scene.body.lit:
        return is_near
    return focus.peak.suv < GLARE * focus.scene.level("bladder") or focus.voxels.volume_ml < 1


def _is_brown_fat(focus: Evidence) -> bool:
    """It runs from the neck to the armpits, and down beside the spine."""
    x, y, z = focus.place
    if not (20 < x < 150 and (150 < z < 330 or (z > 40 and y > 30 and x < 55))):
        return False
    if focus.fat_share is None:
        return focus.is_paired
    return focus.fat_share > (0.3 if focus.is_paired else 0.7)


def _is_bowel(focus: Evidence) -> bool:
    """It fills the belly, but for the space along the great vessels and the pelvic walls."""
    x, y, z = focus.place
    if not (-295 < z < 5 and x < 135) or focus.is_bony or focus.depth_mm < WALL_MM:
        return False
    # Without the network to know better, a lone ball in the back of the belly is no bowel.
    is_lone_ball = focus.slenderness < TUBE and focus.peak.suv > 4 * focus.peak.background_suv
    if focus.opinion is None and is_lone_ball and y > -40:
        return False
    if z < -235:
        return bool((x < 25 and y < 70) or (x < 65 and y < -15))
    is_tube = focus.slenderness > TUBE and not focus.is_upright
    back_mm = 45 if x > 60 and z > -165 else (15 if is_tube else -22)
    return bool(y < back_mm) and not focus.lies_in("liver", "spleen")


def _is_marrow(focus: Evidence) -> bool:
    """Active marrow lights every vertebra, so the next one up or down is as bright."""
    x, y, _ = focus.place
    is_spine = focus.zone == Zone.SPINE or focus.is_bony or (x < 22 and 0 < y < 75)
    neighbours = focus.centre_mm + np.outer([*range(-75, -30, 5), *range(35, 80, 5)], [0, 0, 1])
    return bool(is_spine and focus.scene.uptake.smooth_at(neighbours).max() > 0.55 * focus.peak.suv)


def _is_long(focus: Evidence) -> bool:
    return focus.slenderness > STRAP and not (focus.is_in_lung or focus.is_bony)


_BY_ORGAN: dict[str, Callable[[Evidence], bool]] = {
    "brain": lambda focus: focus.lies_in("brain"),
    "heart": _is_heart,
    "kidney": lambda focus: focus.lies_in(*PAIRS["kidney"]) and not focus.is_bony,
    "bladder": _is_bladder,
    "salivary glands": lambda focus: focus.lies_in("salivary_glands"),
    "liver": partial(_is_mottle, "liver"),
    "spleen": partial(_is_mottle, "spleen"),
    "stomach": lambda focus: focus.lies_in("stomach") and not focus.is_in_lung,
}
_BY_PLACE: dict[str, Callable[[Evidence], bool]] = {
    "ureter": _is_ureter,
    "brown fat": _is_brown_fat,
    "tonsils": lambda focus: focus.lies_near((14, -55, 325), (16, 60, 70)) and focus.is_paired,
    "eye muscles": lambda focus: focus.lies_near((30, -105, 410), (28, 50, 45)) and focus.is_paired,
    "glands of the head": lambda focus: focus.place[2] > JAW_MM and focus.is_paired,
    # The palate, the floor of the mouth and the larynx.
    "throat": lambda focus: focus.lies_near((0, -70, 335), (28, 80, 85)),
    "thyroid": lambda focus: focus.lies_near((14, -35, 255), (20, 30, 28)) and focus.is_paired,
    # The anus, the urethra and the testes.
    "perineum": lambda focus: focus.lies_near((0, 5, -395), (35, 115, 48)) and not focus.is_bony,
    "marrow": _is_marrow,
    "bowel": _is_bowel,
    "oesophagus": lambda focus: _is_long(focus) and focus.lies_near((0, 15, 150), (22, 35, 140)),
    "muscle": lambda focus: _is_long(focus) and not focus.lies_near((0, 0, 140), (70, 70, 130)),
}
