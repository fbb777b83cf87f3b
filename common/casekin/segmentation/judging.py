"""Judge a focus by the network, the anatomy and the volume together.

The network knows normal uptake well, but is blind in the neck and to odd masses. So its yes counts
widely, and its no gives way to a focus that is hot or bulky and that nothing normal explains.
"""

from typing import NamedTuple

from casekin.anatomy.tracers import NormalSource, Tracer, Verdict
from casekin.segmentation.evidence import Evidence
from casekin.segmentation.locating import BULKY_ML
from casekin.segmentation.normal_uptake import COLLARBONE_MM, STRAP, could_be_urine, normal_source
from casekin.segmentation.projection_network import Opinion
from casekin.segmentation.zones import TRUSTED

CLEAR_CONTRAST = 2.2  # Against its surroundings. A large mass needs less to be believed.
DOUBTFUL_SHARE = 0.7
OVERRULING_SUV = 6.5
NEAR_THE_LIMIT, FAR_BEYOND = 0.6, 1.5  # Of what normal uptake could explain.
THICKEST_TUBE_MM = 30
VERDICTS: tuple[Verdict, ...] = ("lesion", "candidate", "normal")
LARGEST_BEAD_ML = 2.5  # Of urine.


class Ruling(NamedTuple):
    verdict: Verdict
    source: str | None = None


def judge(focus: Evidence, tracer: Tracer) -> Ruling | None:
    """None for a focus too faint to list."""
    uptake, peak = focus.scene.uptake, focus.peak
    bar, over_blood = (
        tracer.lung_bar if focus.is_in_lung else tracer.tissue_bar,
        peak.suv / uptake.blood_suv,
    )
    is_sure = focus.opinion == Opinion.LESION
    if over_blood < (tracer.lung_bar.clear_over_blood if is_sure else bar.doubtful_over_blood):
        return None
    if not is_sure and peak.suv < DOUBTFUL_SHARE * bar.clear_suv:
        return None
    if name := normal_source(focus, tracer):
        verdict = _against(tracer.sources[name], focus, is_sure)
        return Ruling(verdict, name if verdict == "normal" else None)

    volume_ml, background = focus.voxels.volume_ml, peak.background_suv
    is_clear = over_blood > bar.clear_over_blood and peak.suv > max(
        bar.clear_suv,
        CLEAR_CONTRAST * background * (volume_ml < 2 * BULKY_ML),
        background + bar.clear_sigmas * uptake.sigma(background),
    )
    body = focus.scene.body
    if not (body.centres_mm or body.is_legs or focus.zone in TRUSTED):
        return Ruling("candidate") if over_blood > bar.clear_over_blood else None
    if volume_ml < LARGEST_BEAD_ML and could_be_urine(focus) and _is_like_urine(focus):
        return Ruling("candidate")
    if is_sure or (is_clear and _needs_no_network(focus)):
        return Ruling("lesion")
    is_dismissed = focus.opinion == Opinion.NORMAL
    return None if is_dismissed and over_blood < bar.clear_over_blood else Ruling("candidate")


def _against(source: NormalSource, focus: Evidence, is_sure: bool) -> Verdict:
    """Normal uptake is seldom both hot and ball-shaped."""
    excess = focus.peak.suv / source.most_suv
    if source.most_ml < focus.voxels.volume_ml and (excess > NEAR_THE_LIMIT or not excess):
        return "lesion"
    if excess > 1:
        return (
            "lesion" if is_sure or excess > FAR_BEYOND or focus.slenderness < STRAP else "candidate"
        )
    if is_sure:
        # The network cannot tell left from right, or a tube from the ball that it projects to.
        is_gut = focus.slenderness > STRAP and focus.thickness_mm < THICKEST_TUBE_MM
        doubts = VERDICTS.index(source.if_network_objects) + (focus.is_paired or is_gut)
        return VERDICTS[min(doubts, 2)]
    return "candidate" if excess > NEAR_THE_LIMIT and focus.slenderness < STRAP else "normal"


def _needs_no_network(focus: Evidence) -> bool:
    if focus.opinion != Opinion.NORMAL or focus.is_in_lung:
        return True
    is_in_neck = bool(focus.scene.body.centres_mm) and focus.place[2] > COLLARBONE_MM
    return is_in_neck or focus.peak.suv > OVERRULING_SUV or focus.voxels.volume_ml > 2 * BULKY_ML


def _is_like_urine(focus: Evidence) -> bool:
    """Urine on its way is no hotter than about what has arrived."""
    has_bladder = "bladder" in focus.scene.body.organs
    return not has_bladder or focus.peak.suv < 1.5 * focus.scene.level("bladder")
