"""Put a case's measurements on fixed scales, which never depend on the archive.

An organ's feature is its departure from the reference adult, in typical deviations. A lesion's
is its departure from no lesion at all.
"""

import numpy as np

from casekin.api.findings import ORGAN_PAIRS, ORGANS, Case, Lesion, Organ, pair_name
from casekin.api.sites import LUNGS
from casekin.arrays import Floats
from casekin.graphs import layout
from casekin.graphs.layout import Graph
from casekin.graphs.lobes import lobe_shares, place_in
from casekin.graphs.reference import REFERENCE_ADULT

ORGAN_DEVIATIONS = np.array([0.3, 0.22, 0.12, 0.8, 0.5, 0.1, 0.6, 0.08])
PAIR_DEVIATIONS = np.array([15, 12, 12, 15, 0.3, 15])
NODE_PROMINENCE = 0.6  # A small node changes the stage, so it is never scaled below this.
SIDE_BLUR_MM = 10  # A node this near the midline, such as a subcarinal one, has no clear side.


def encode(case: Case) -> Graph:
    organs = [
        _departure(
            _organ_values(case, name), _organ_values(REFERENCE_ADULT, name), ORGAN_DEVIATIONS
        )
        for name in ORGANS
    ]
    pairs = [
        _departure(_pair_values(case, *pair), _pair_values(REFERENCE_ADULT, *pair), PAIR_DEVIATIONS)
        for pair in ORGAN_PAIRS
    ]
    primary = primary_of(case)
    largest_ml = max((lesion.volume_ml for lesion in case.lesions), default=0)
    records = [
        [*_vertex(lesion), *_edge(case, lesion, primary, largest_ml), ORGANS.index(lesion.organ)]
        for lesion in case.lesions
    ]
    return layout.graph_of(np.concatenate(organs + pairs), np.array(records))


def primary_of(case: Case) -> Lesion | None:
    """The largest lesion in a lung."""
    in_lungs = [lesion for lesion in case.lesions if lesion.site in LUNGS]
    return max(in_lungs, key=lambda lesion: lesion.volume_ml, default=None)


def _departure(values: Floats | None, reference: Floats | None, deviations: Floats) -> Floats:
    """What is unseen sits as far from the reference as a typical person, in its own direction."""
    if values is None or reference is None:
        return np.append(np.zeros(len(deviations)), np.sqrt(len(deviations)))
    return np.append((values - reference) / deviations, 0)


def _seen(case: Case, name: str) -> Organ | None:
    organ = case.organ(name)
    return None if organ is None or organ.cut_off else organ


def _organ_values(case: Case, name: str) -> Floats | None:
    if (organ := _seen(case, name)) is None:
        return None
    texture = organ.texture
    sizes = np.log([organ.volume_ml, organ.surface_mm2, max(1, organ.length_mm)])
    contrast, energy = np.log([texture.contrast + 0.1, texture.energy])
    return np.array(
        [*sizes, texture.entropy, contrast, texture.correlation, energy, texture.homogeneity]
    )


def _pair_values(case: Case, first_name: str, second_name: str) -> Floats | None:
    first, second = _seen(case, first_name), _seen(case, second_name)
    if first is None or second is None:
        return None
    offset = np.subtract(second.centroid_mm, first.centroid_mm)
    gap = case.organ_gaps_mm[pair_name(first_name, second_name)]
    return np.array(
        [np.linalg.norm(offset), *offset, np.log(second.volume_ml / first.volume_ml), gap]
    )


def _vertex(lesion: Lesion) -> list[float]:
    return [
        1,
        np.cbrt(lesion.volume_ml) / 1.5,
        np.sqrt(lesion.surface_mm2) / 40,
        lesion.length_mm / 25,
        (1 - lesion.sphericity) / 0.1,
        lesion.homogeneity / 0.15,
        np.log1p(max(0, lesion.suv_max)) / 0.6,
        np.log1p(max(0, lesion.suv_mean)) / 0.6,
        min(lesion.suv_variation, 2) / 0.1,
    ]


def _edge(case: Case, lesion: Lesion, primary: Lesion | None, largest_ml: float) -> list[float]:
    """The edge shrinks with the lesion's size beside the largest, so a speck counts for little."""
    organ = case.organ(lesion.organ)
    assert organ is not None
    place = place_in(organ, lesion.centroid_mm)
    prominence = float(np.cbrt(lesion.volume_ml / largest_ml)) ** 2
    lower = middle = contralateral = 0.0
    if lesion.site in LUNGS and not lesion.outside:
        shares = lobe_shares(organ, lesion.centroid_mm)
        lower, middle = 2 * shares["lower"] - 1, 2 * shares["middle"]
    else:
        prominence = max(prominence, NODE_PROMINENCE)
    if lesion.site == "mediastinum" and primary:
        away = (lesion.centroid_mm[0] - case.midline_mm) * (
            1 if primary.site == "right_lung" else -1
        )
        contralateral = float(1 + np.tanh(away / SIDE_BLUR_MM - 1)) / 2
    scaled = [
        1,
        np.linalg.norm(np.subtract(lesion.centroid_mm, organ.centroid_mm)) / 50,
        *place.clip(-3, 3) * 2,
        np.cbrt(lesion.volume_ml / organ.volume_ml) * 5,
        np.log1p(lesion.gap_mm / 20),
    ]
    lobes = [prominence * lower, prominence * middle]
    return [*(prominence * value for value in scaled), lesion.outside, *lobes, contralateral]
