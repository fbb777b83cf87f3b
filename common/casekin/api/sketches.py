"""A query that is described, in place of a study."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

Place = Literal["upper", "middle", "lower", "mediastinum", "chest_wall", "spine"]
Side = Literal["right", "left", "central"]


@dataclass(frozen=True)
class SketchedLesion:
    place: Place
    side: Side = "central"
    volume_ml: Annotated[float, Interval(ge=0.01, le=5000)] | None = None
    suv_max: Annotated[float, Interval(ge=0.1, le=500)] | None = None
