"""A query that is described, in place of a study."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from casekin.anatomy.sites import SITES, Side
from casekin.api.base import one_of

LUNG_PARTS = ("upper", "middle", "lower", "hilum")
PLACES = (*LUNG_PARTS, *(site.name for site in SITES.values() if site.side == "central"))


@dataclass(frozen=True)
class SketchedLesion:
    """In a paired place other than a lung, "central" means either side."""

    place: Annotated[str, one_of(PLACES)]
    side: Side = "central"
    volume_ml: Annotated[float, Interval(ge=0.01, le=5000)] | None = None
    suv_max: Annotated[float, Interval(ge=0.1, le=500)] | None = None
