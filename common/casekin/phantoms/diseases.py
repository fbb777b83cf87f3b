"""Invent the lesions of five cancers, anywhere in the body.

Counts, sizes, SUVs and sites are rounded from the autoPET cohort's, with fewer of the very largest
and most numerous. It has no cancers of the head and neck, so those figures are a model's guess.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from casekin.anatomy.sites import leaves_of
from casekin.arrays import Floats, Mask
from casekin.imaging.volume import Grid, Volume
from casekin.phantoms.anatomy import Anatomy
from casekin.phantoms.shapes import blob

FURTHER_ML = 2.8, 0.9  # Median, and deviation of the logarithm.
MOST_LESIONS, LARGEST_ML = 20, 250
LARGEST_ML_IN = {"head": 30, "neck": 60, "prostate": 20, "spine": 25, "chest_wall": 40}
FAINT_SUV = 3.5, 5.5
OTHER_ORGANS = ("brain", "heart", "kidney", "bladder")


@dataclass(frozen=True)
class Disease:
    tracer: str
    count: float  # The medians of these three.
    largest_ml: float
    suv_max: float
    first_sites: dict[str, int]  # In percent.
    further_sites: dict[str, int]


def _shares(text: str) -> dict[str, int]:
    return {name: int(share) for name, share in map(str.split, text.split(", "))}


DISEASES = {
    "lung": Disease(
        "FDG", 4, 80, 18, _shares("lung 85, mediastinum 10"),
        _shares("lung 25, mediastinum 30, chest_wall 6, supraclavicular_fossa 8, spine 7, "
                "pelvic_bone 4, liver 3"),
    ),
    "lymphoma": Disease(
        "FDG", 5, 90, 20,
        _shares("mediastinum 26, neck 13, abdominal_nodes 14, pelvic_nodes 4, axilla 3, groin 2"),
        _shares("supraclavicular_fossa 15, mediastinum 12, neck 10, abdominal_nodes 11, axilla 4, "
                "pelvic_nodes 4, spleen 4, groin 3, spine 3"),
    ),
    "melanoma": Disease(
        "FDG", 3, 21, 18,
        _shares("leg 17, axilla 9, flank 7, groin 7, pelvic_nodes 6, lung 10, chest_wall 6, "
                "liver 5"),
        _shares("leg 15, flank 10, liver 9, chest_wall 7, spine 8, pelvic_bone 5, pelvic_nodes 5, "
                "lung 11, mediastinum 4, axilla 3"),
    ),
    "head and neck": Disease("FDG", 3, 12, 14, _shares("head 100"), _shares("neck 100")),
    "prostate": Disease(
        "PSMA", 5, 14, 18,
        _shares("prostate 25, pelvic_bone 17, pelvic_nodes 10, spine 16, abdominal_nodes 6"),
        _shares("chest_wall 14, pelvic_bone 12, spine 18, pelvic_nodes 16, abdominal_nodes 6"),
    ),
}  # fmt: skip


class Tumour(NamedTuple):
    site: str
    centre_mm: Floats
    radii_mm: Floats
    suv: float

    def voxels(self, grid: Grid) -> Volume:
        return blob(grid, self.centre_mm, self.radii_mm)


def invent_disease(
    disease: Disease, anatomy: Anatomy, flesh: Mask, faint: float, random: Generator
) -> list[Tumour]:
    """`faint` is the chance that a lesion is barely hotter than the liver."""
    free = Volume(flesh & ~np.any([anatomy.parts[name] for name in OTHER_ORGANS], 0), anatomy.grid)
    hottest, tumours = 0.8 * random.lognormal(np.log(disease.suv_max), 0.4), []
    for number in range(
        int(np.clip(random.lognormal(np.log(disease.count), 0.9), 1, MOST_LESIONS))
    ):
        sites = disease.further_sites if number else disease.first_sites
        site = str(random.choice([*sites], p=np.divide([*sites.values()], sum(sites.values()))))
        median_ml, spread = FURTHER_ML if number else (disease.largest_ml, 0.9)
        most_ml = LARGEST_ML_IN.get(site, LARGEST_ML)
        volume_ml = np.clip(random.lognormal(np.log(median_ml), spread), 1, most_ml)
        stretch = np.exp(random.normal(0, 0.18, 3))
        radii = np.cbrt(volume_ml * 750 / np.pi / stretch.prod()) * stretch
        suv = hottest * (random.uniform(0.45, 1) if number else 1)
        suv = random.uniform(*FAINT_SUV) if random.random() < faint else suv
        for _ in range(20):
            tumour = Tumour(site, anatomy.from_standard(_point_in(site, random)), radii, suv)
            points = tumour.voxels(anatomy.grid).points_mm()
            if len(points) and free.at(points).mean() > 0.95:
                tumours.append(tumour)
                break
    return tumours


def treated(tumours: list[Tumour], response: float, random: Generator) -> list[Tumour]:
    """At a later scan, `response` times as large across and as hot. The faded ones are gone."""
    changes = response * np.exp(random.normal(0, 0.12, len(tumours)))
    later = (
        one._replace(radii_mm=one.radii_mm * np.sqrt(change), suv=one.suv * change)
        for one, change in zip(tumours, changes, strict=True)
    )
    return [one for one in later if one.suv > FAINT_SUV[1]]


def _point_in(site: str, random: Generator) -> Floats:
    if site == "head":  # The pharynx, mostly to one side.
        return np.asarray(random.uniform((-22, -65, 305), (22, -40, 355)))
    patches = [patch for leaf in leaves_of(site) for patch in leaf.patches]
    centre, radii = patches[random.integers(len(patches))]
    return np.asarray(random.normal(centre, np.multiply(radii, 0.4)))
