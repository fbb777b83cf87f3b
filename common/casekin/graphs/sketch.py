"""A query without images: lesions placed in the reference adult."""

from dataclasses import replace

import numpy as np

from casekin.api.findings import Case, Lesion, Point
from casekin.api.sketches import Place, SketchedLesion
from casekin.errors import InputError
from casekin.graphs.phrases import parse_sketch
from casekin.graphs.reference import REFERENCE_ADULT

# The middle of each place on the reference adult's left side.
CENTRES_MM: dict[Place, Point] = {
    "upper": (66, -5, 172),
    "middle": (78, -42, 98),
    "lower": (70, 48, 95),
    "mediastinum": (18, 0, 160),
    "chest_wall": (135, 20, 130),
    "spine": (0, 55, 130),
}
# What a sketch leaves unsaid is typical of the place. The answer shows the values used.
TYPICAL_LUNG, TYPICAL_OTHER = (20.0, 10.0), (3.0, 7.0)
TYPICAL_SPHERICITY = 0.78


def sketch_case(sketch: str | list[SketchedLesion]) -> Case:
    lesions = parse_sketch(sketch) if isinstance(sketch, str) else sketch
    drawn = sorted(map(_drawn, lesions), key=lambda lesion: -lesion.volume_ml)
    return replace(REFERENCE_ADULT, lesions=drawn)


def typical_lesion(site: str, centroid_mm: Point, volume_ml: float, suv_max: float) -> Lesion:
    """A lesion of ordinary shape and texture."""
    outside = site in ("chest_wall", "spine")
    diameter_mm = float(np.cbrt(6000 * volume_ml / np.pi))
    return Lesion(
        organ=("left_lung" if centroid_mm[0] > 0 else "right_lung") if outside else site,
        outside=outside,
        site=site,
        volume_ml=volume_ml,
        surface_mm2=np.pi * diameter_mm**2 / TYPICAL_SPHERICITY,
        length_mm=1.15 * diameter_mm,
        sphericity=TYPICAL_SPHERICITY,
        homogeneity=0.4,
        suv_max=suv_max,
        suv_mean=0.63 * suv_max,
        suv_variation=0.22,
        centroid_mm=centroid_mm,
        peak_mm=centroid_mm,
        gap_mm=3.0 * outside,
    )


def _drawn(sketched: SketchedLesion) -> Lesion:
    in_lung = sketched.place in ("upper", "middle", "lower")
    if sketched.side == "central" and (in_lung or sketched.place == "chest_wall"):
        raise InputError("Say whether each lesion in a lung or the chest wall is right or left.")
    if (sketched.side, sketched.place) == ("left", "middle"):
        raise InputError("The left lung has no middle lobe. Say upper or lower.")
    if not (sketched.volume_ml is None or 0 < sketched.volume_ml <= 5000):
        raise InputError("A sketched volume must be above 0, and at most 5000 ml.")
    x, y, z = CENTRES_MM[sketched.place]
    volume_ml, suv_max = TYPICAL_LUNG if in_lung else TYPICAL_OTHER
    return typical_lesion(
        f"{sketched.side}_lung" if in_lung else sketched.place,
        (x * {"right": -1, "central": 0, "left": 1}[sketched.side], y, z),
        sketched.volume_ml or volume_ml,
        sketched.suv_max or suv_max,
    )
