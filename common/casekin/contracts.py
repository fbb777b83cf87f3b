"""A search, as the gateway takes it and the index answers it."""

from datetime import date
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from casekin.graphs.explanation import Explanation
from casekin.graphs.sketch import SketchedLesion
from casekin.segmentation.sites import MAX_LESIONS, Site

Method = Literal["edit", "prototypes", "fragments"]
RowId = Annotated[int, Field(ge=1, lt=2**31)]
MAX_RESULTS = 1000


class Contract(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class Filters(Contract):
    """Bounds are inclusive. A study that lacks a value fails any bound on it."""

    date_from: date | None = None
    date_to: date | None = None
    sex: Literal["F", "M", "O"] | None = None
    age_min: float | None = None
    age_max: float | None = None
    lesions_min: int | None = Field(None, ge=0, le=MAX_LESIONS)
    lesions_max: int | None = Field(None, ge=0, le=MAX_LESIONS)
    suv_min: float | None = Field(None, description="Of the hottest lesion.")
    suv_max: float | None = None
    site: Site | None = Field(None, description="Has a lesion there.")
    first_scan: bool = Field(False, description="Is the patient's earliest searchable study.")
    tracer: str | None = Field(
        None, max_length=64, description='Or "any". By default the query\'s, or FDG for a sketch.'
    )


class SearchRequest(Contract):
    study: RowId | None = None
    sketch: (
        Annotated[str, Field(max_length=2000)]
        | Annotated[list[SketchedLesion], Field(max_length=MAX_LESIONS)]
        | None
    ) = None
    k: int = Field(10, ge=1, le=MAX_RESULTS)
    radius: float | None = Field(None, ge=0, description="Leave out studies farther than this.")
    method: Method = "edit"
    filters: Filters = Filters()

    @model_validator(mode="after")
    def _has_one_query(self) -> Self:
        if (self.study is None) == (self.sketch is None):
            raise ValueError("give either a study or a sketch")
        return self


class Hit(Contract):
    id: int
    analysis: int
    distance: float
    explanation: Explanation


class Hits(Contract):
    query_analysis: int | None
    tracer: str
    prototypes_version: int | None
    hits: list[Hit]


class TreeReport(Contract):
    """Mean node tests of held-out queries, before and after adaptation."""

    tests_before: float
    tests_after: float
    adapted: bool
    trained_on: Literal["data", "queries"]
    intrinsic_dimension: float | None


class IndexStatus(Contract):
    studies: int
    change: int
    prototypes_version: int | None
    trees: dict[Method, TreeReport]
