"""How a patient's disease has changed between two scans."""

from dataclasses import dataclass
from typing import Literal

from casekin.api.base import Contract, Model
from casekin.api.findings import Point
from casekin.api.review import Category

Change = Literal["new", "resolved", "persistent", "not_comparable"]


@dataclass(frozen=True)
class Sighting:
    """A lesion in one scan, or the place where the other scan has one."""

    lesions: list[int]  # Their places in its `lesions`. Several have merged or split.
    point_mm: Point
    suv_max: float | None
    suv_peak: float | None
    volume_ml: float | None  # Above the comparison's threshold.


@dataclass(frozen=True)
class LesionChange:
    change: Change
    site: str
    earlier: Sighting
    later: Sighting
    suv_change: float | None  # Of its maximum: -0.3 is a fall by 30%.
    remark: str = ""


@dataclass(frozen=True)
class Criteria:
    """A scheme's inputs, and the category that they imply unless it is `withheld`."""

    inputs: dict[str, tuple[float | None, float | None]]  # In the earlier scan and the later.
    category: Category | None
    withheld: list[str]
    score: int | None = None  # Deauville's, of the later scan.


class Comparing(Contract):
    lymphoma: bool = False


class Comparison(Model):
    earlier: int
    later: int
    lesions: list[LesionChange]
    threshold_suv: float | None  # Null where a scan has no images, so that volumes are as listed.
    # Of the lesions that can be compared. Null if none can, or a scan was not assessed.
    volumes_ml: tuple[float, float] | None
    caveats: list[str]  # What the volumes and the lesions may lack.
    percist: Criteria | None  # For FDG.
    deauville: Criteria | None
    confirmed: Category | None  # By a reviewer.
    lapsed: Category | None  # It was confirmed, of findings that have changed since.
    basis: str  # Stands for the findings that are compared.
    shifts_mm: list[tuple[float, Point]]  # From the earlier scan to the later, at some heights.
