"""A reviewer's changes to the lesions."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

Coordinate = Annotated[float, Interval(ge=-1e5, le=1e5)]


@dataclass(frozen=True)
class Correction:
    """It names a place in the patient, not a lesion's number, so it survives reprocessing."""

    action: Literal["remove", "confirm", "add", "threshold"]
    point_mm: tuple[Coordinate, Coordinate, Coordinate]
    fraction: Annotated[float, Interval(ge=0.1, le=0.95)] | None = None
