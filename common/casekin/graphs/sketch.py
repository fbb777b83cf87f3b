"""A query without images: lesions placed in the standard body."""

import numpy as np

from casekin.anatomy.body import STANDARD_LUNGS
from casekin.anatomy.sites import SIGNS, SITES, leaves_of, lung_or_site
from casekin.api.findings import Case, Lesion
from casekin.api.sketches import LUNG_PARTS, SketchedLesion
from casekin.arrays import as_point
from casekin.errors import InputError
from casekin.graphs.phrases import parse_sketch

# What a sketch leaves unsaid is typical of the place. The answer shows the values used.
TYPICAL_NODE, TYPICAL_OTHER = (3.0, 7.0), (20.0, 10.0)
SMALL_SITES = ("chest_wall", "spine", "upper_spine", "lower_spine", "hilum")
BESIDE_MIDLINE_MM = 18
# A sketch says nothing of these.
UNSKETCHED = {"anatomy": 0, "texture": 0, "disease.places": 0}


def sketch_case(sketch: str | list[SketchedLesion]) -> Case:
    lesions = parse_sketch(sketch) if isinstance(sketch, str) else sketch
    drawn = sorted(map(_drawn, lesions), key=lambda lesion: -lesion.volume_ml)
    return Case(STANDARD_LUNGS, {}, drawn, [], 0)


def _drawn(sketched: SketchedLesion) -> Lesion:
    if not (sketched.volume_ml is None or 0 < sketched.volume_ml <= 5000):
        raise InputError("A sketched volume must be above 0, and at most 5000 ml.")
    site = _site(sketched)
    leaves = [leaf for leaf in leaves_of(site) if SIGNS[leaf.side] * SIGNS[sketched.side] >= 0]
    centre = np.mean([leaf.patches[0].centre for leaf in leaves], axis=0)
    centre[0] = centre[0] or BESIDE_MIDLINE_MM * SIGNS[sketched.side]
    is_small = SITES[site].holds_nodes or sketched.place in SMALL_SITES
    volume_ml, suv_max = TYPICAL_NODE if is_small else TYPICAL_OTHER
    return Lesion(
        site=lung_or_site(site),
        volume_ml=sketched.volume_ml or volume_ml,
        suv_max=sketched.suv_max or suv_max,
        centroid_mm=as_point(centre),
        peak_mm=as_point(centre),
        within={leaf.name: 1 / len(leaves) for leaf in leaves},
    )


def _site(sketched: SketchedLesion) -> str:
    sided = f"{sketched.side}_{sketched.place}"
    if known := [name for name in (sided, f"{sided}_lung", sketched.place) if name in SITES]:
        return known[0]
    if sketched.side == "central" and sketched.place in LUNG_PARTS:
        raise InputError("Say whether each lesion in a lung is right or left.")
    raise InputError("The left lung has no middle lobe. Say upper or lower.")
