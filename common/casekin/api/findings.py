"""What is measured of a study, in physical units. Positions are LPS millimetres.

What could not be measured, as of a lesion that came without images, is null.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from pydantic import TypeAdapter

Point = tuple[float, float, float]
# Who says what the lesions are. "begun" is a reviewer's word on a study that was not assessed.
Assessment = Literal["automatic", "mask", "reviewer", "begun", "none"]
MASK_LEFT_OUT = "mask_left_out"  # In a summary's quality.
DISMISSED = "dismissed by a reviewer"  # In place of the organ of some normal uptake.
MAX_LESIONS = 200  # That a scan is searched for.
MAX_LISTED_LESIONS = 1000  # That a table may give for one study.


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
    surface_mm2: float | None
    length_mm: float | None
    texture: Texture | None
    centroid_mm: Point
    low_mm: Point  # Its box. A lung that is cut off gets a typical height.
    high_mm: Point
    cut_off: bool
    estimated: bool = False  # By the atlas. Its centre is the patient's, and its size is typical.


@dataclass(frozen=True, kw_only=True)
class Lesion:
    organ: str | None = None  # The nearest.
    outside: bool = False  # Of that organ, as in a rib.
    site: str
    volume_ml: float
    surface_mm2: float | None = None
    length_mm: float | None = None
    sphericity: float | None = None
    homogeneity: float | None = None
    suv_max: float
    suv_mean: float | None = None
    suv_peak: float | None = None
    suv_variation: float | None = None
    centroid_mm: Point
    peak_mm: Point  # The hottest voxel. Unlike the centroid, it always lies in the lesion.
    gap_mm: float | None = None  # To the organ.
    within: dict[str, float] | None = None  # Its share in each site that masks or the CT show.
    name: str | None = None  # Of its structure in a mask. Free text, so readers do not see it.
    kind: Literal["primary", "node"] | None = None
    is_drawn: bool | None = None  # By a person's mask, if that is known.


@dataclass(frozen=True)
class Candidate:
    """A focus that is worth a reviewer's look. It stays out of the graph until it is confirmed."""

    site: str
    volume_ml: float
    suv_max: float
    centroid_mm: Point
    peak_mm: Point
    within: dict[str, float] | None = None
    is_drawn: bool | None = None


@dataclass(frozen=True, kw_only=True)
class NormalUptake(Candidate):
    organ: str  # Or tissue, such as "brown fat".


@dataclass(frozen=True)
class Reference:
    """The SUV in a sphere of healthy tissue."""

    suv_mean: float
    suv_sd: float
    suv_max: float
    centre_mm: Point
    radius_mm: float


@dataclass(frozen=True)
class Case:
    organs: list[Organ]
    organ_gaps_mm: dict[str, float]  # Such as "right_lung-brain".
    lesions: list[Lesion]  # Largest first.
    candidates: list[Candidate]
    midline_mm: float
    normal_uptake: list[NormalUptake] = field(default_factory=list)
    assessment: Assessment = "automatic"
    seen: list[str] = field(default_factory=lambda: ["chest"])  # The parts that were searched.
    limits: dict[str, str] = field(default_factory=dict)  # Of the scan: a sentence for each.
    references: dict[str, Reference] = field(default_factory=dict)
    sul_per_suv: float | None = None  # Lean mass over weight.
    uptake_minutes: float | None = None
    lacks: dict[str, str] = field(default_factory=dict)  # Why each of those three is missing.
    heights_mm: tuple[float, float] | None = None  # Of the scan's ends.
    unheeded: list[str] = field(default_factory=list)  # Corrections and masks without effect.
    sex: str = ""

    @property
    def is_assessed(self) -> bool:
        return self.assessment not in ("none", "begun")

    def organ(self, name: str) -> Organ | None:
        return next((organ for organ in self.organs if organ.name == name), None)


@dataclass(frozen=True)
class Summary:
    """While `partial`, some disease may lie among the candidates, and be missing from the sums."""

    text: str
    lesions: int
    candidates: int
    tumour_volume_ml: float
    glycolysis_g: float | None
    suv_max: float | None
    partial: bool
    assessment: Assessment = "automatic"
    quality: list[str] = field(default_factory=list)  # What limits the scan, such as "clipped".
    dmax_mm: float | None = None  # Between the centres of the two farthest lesions.
    sites: list[str] = field(default_factory=list)  # That hold a lesion, at every level.
    seen: list[str] = field(default_factory=list)  # As in `Case`.


def case_of(stored: object) -> Case:
    return _reader().validate_python(stored)


@cache
def _reader() -> TypeAdapter[Case]:
    return TypeAdapter(Case)
