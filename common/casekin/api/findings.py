"""What is measured of a study, in physical units. Positions are LPS millimetres."""

import itertools
from dataclasses import dataclass
from functools import cache

from pydantic import TypeAdapter

Point = tuple[float, float, float]
ORGANS = ("right_lung", "left_lung", "mediastinum", "brain")
ORGAN_PAIRS = tuple(itertools.combinations(ORGANS, 2))


@dataclass(frozen=True)
class Texture:
    """Haralick's features, each the mean over the 13 directions."""

    entropy: float
    contrast: float
    correlation: float
    energy: float
    homogeneity: float  # IBSI's inverse difference.


@dataclass(frozen=True)
class Organ:
    name: str
    volume_ml: float
    surface_mm2: float
    length_mm: float
    texture: Texture
    centroid_mm: Point
    low_mm: Point  # Its box. A lung that is cut off gets a typical height.
    high_mm: Point
    cut_off: bool


@dataclass(frozen=True)
class Lesion:
    organ: str  # The nearest.
    outside: bool  # Of that organ, as in a rib.
    site: str
    volume_ml: float
    surface_mm2: float
    length_mm: float
    sphericity: float
    homogeneity: float
    suv_max: float
    suv_mean: float
    suv_variation: float
    centroid_mm: Point
    peak_mm: Point  # The hottest voxel. Unlike the centroid, it always lies in the lesion.
    gap_mm: float  # To the organ.


@dataclass(frozen=True)
class Candidate:
    """A focus that may be normal uptake. It stays out of the graph until it is confirmed."""

    site: str
    volume_ml: float
    suv_max: float
    centroid_mm: Point
    peak_mm: Point


@dataclass(frozen=True)
class Case:
    organs: list[Organ]
    organ_gaps_mm: dict[str, float]  # By `pair_name`.
    lesions: list[Lesion]  # Largest first.
    candidates: list[Candidate]
    midline_mm: float

    def organ(self, name: str) -> Organ | None:
        return next((organ for organ in self.organs if organ.name == name), None)


def pair_name(first: str, second: str) -> str:
    return f"{first}-{second}"


@dataclass(frozen=True)
class Summary:
    """While `partial`, some disease may lie among the candidates, and be missing from the sums."""

    text: str
    lesions: int
    candidates: int
    tumour_volume_ml: float
    glycolysis_g: float
    suv_max: float | None
    partial: bool


def case_of(stored: object) -> Case:
    return _reader().validate_python(stored)


@cache
def _reader() -> TypeAdapter[Case]:
    return TypeAdapter(Case)
