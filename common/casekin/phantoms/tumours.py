"""Invent lesions whose counts, sizes and places resemble a lung-cancer cohort's."""

import numpy as np
from numpy.random import Generator

from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Volume
from casekin.phantoms.anatomy import Anatomy
from casekin.phantoms.body import Body
from casekin.segmentation import morphology as morph

# From 736 studies in the AIMI annotations (BAMF Health, doi:10.5281/zenodo.8345959).
COUNT_SHARES = (0.15, 0.43, 0.18, 0.09, 0.05, 0.03, 0.02, 0.02, 0.01, 0.01, 0.005, 0.005)
PRIMARY_ML, FURTHER_ML = (45, 1.2), (2.5, 1.4)  # Median, and deviation of the logarithm.
LARGEST_ML = {"lung": 400, "node": 25, "bone": 8}
FURTHER_SITES = {"node": 0.45, "lung": 0.43, "bone": 0.12}


def invent_tumours(anatomy: Anatomy, body: Body, random: Generator) -> Mask:
    u, v, w = anatomy.relative_coordinates()
    lungs = anatomy.parts["lung"]
    places = {
        "lung": lungs & (abs(u - 0.5) < 0.4) & (abs(v - 0.55) < 0.36) & (w > 0.2) & (w < 0.92),
        "node": body.mediastinum
        & ~lungs
        & ~body.airways
        & (abs(u - 0.5) < 0.09)
        & (v > 0.35)
        & (w > 0.56)
        & (w < 0.95),
        "bone": (body.ribs | body.spine) & ~lungs & (w > 0.3) & (w < 0.9),
    }
    tumours = np.zeros_like(lungs)
    for number in range(random.choice(len(COUNT_SHARES), p=COUNT_SHARES)):
        site = (
            str(random.choice([*FURTHER_SITES], p=[*FURTHER_SITES.values()])) if number else "lung"
        )
        median_ml, spread = FURTHER_ML if number else PRIMARY_ML
        volume_ml = np.clip(random.lognormal(np.log(median_ml), spread), 0.3, LARGEST_ML[site])
        if not (spots := np.flatnonzero(places[site] & ~tumours)).size:
            continue
        centre = anatomy.grid.to_mm(np.unravel_index(random.choice(spots), lungs.shape))
        stretch = np.exp(random.normal(0, 0.15, 3))
        radii = np.cbrt(volume_ml * 750 / np.pi / stretch.prod()) * stretch
        blob = anatomy.ellipsoid(centre, radii)
        tumours |= blob & lungs if site == "lung" else blob & ~lungs & ~body.airways
    return tumours


def label_of(anatomy: Anatomy, lesions: list[Volume]) -> dict[str, str]:
    """The site of the largest lesion in a lung, and the side of the nodes beside it."""
    size = anatomy.high_mm - anatomy.low_mm
    lungs = Volume(anatomy.parts["lung"], anatomy.grid)
    primary: Floats | None = None
    nodes = []
    for lesion in lesions:
        place = (lesion.points_mm().mean(axis=0) - anatomy.low_mm) / size
        lined = lungs.at(morph.shell(lesion, 0, 6).points_mm()).mean()
        if abs(place[0] - 0.5) < 0.12 and 0.1 < place[1] < 0.72 and lined < 0.4:
            nodes.append(place[0])
        elif primary is None and lined > 0.25:
            primary = place
    if primary is None:
        return {"site": "none", "nodes": "present" if nodes else "none"}
    side = "right" if primary[0] < 0.5 else "left"
    across = any((node < 0.5) != (side == "right") for node in nodes)
    return {
        "site": f"{side} {'upper' if primary[2] > primary[1] - 0.05 else 'lower'}",
        "nodes": "contralateral" if across else "ipsilateral" if nodes else "none",
    }
